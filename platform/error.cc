// Reports a lack of memory without needing any for the message.

#include "oarlock/platform/error.h"

namespace oarlock::internal {
namespace {

// This is built at start-up. Copies of an exception share its message, so copying allocates
// nothing.
const Error kNoMemory(ErrorCode::kOutOfMemory, "out of memory");

}  // namespace

void FailOutOfMemory() { throw Error(kNoMemory); }

}  // namespace oarlock::internal
