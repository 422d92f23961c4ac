#include "oarlock/platform/error.h"

namespace oarlock::internal {
namespace {

// Copies of an exception share its message.
const Error kNoMemory(ErrorCode::kOutOfMemory, "out of memory");

}  // namespace

void FailOutOfMemory() { throw Error(kNoMemory); }

}  // namespace oarlock::internal
