// The library's exception type, and the helpers that throw it.

#ifndef OARLOCK_PLATFORM_ERROR_H_
#define OARLOCK_PLATFORM_ERROR_H_

#include <cstdint>
#include <new>
#include <stdexcept>
#include <string>

#include "oarlock/platform/text.h"

namespace oarlock {

enum class ErrorCode : uint8_t {
  kInvalidArgument,  // An input is wrong, or a file is damaged.
  kInvalidOption,    // A flag or a field of Options is wrong.
  kUnsupported,      // The request is valid, but Oarlock cannot serve it.
  kInternal,         // Oarlock or a kernel has a bug.
  kOutOfMemory,      // The call failed for lack of memory. Later ones may succeed.
  kCancelled,        // The caller asked for the run to stop.
};

// The one exception type that the library throws.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

// Throws an Error whose message is the concatenation of `parts`. See AsText for their types.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, internal::StrCat(parts...));
}

namespace internal {

// Throws kOutOfMemory without allocating anything.
[[noreturn]] void FailOutOfMemory();

// Returns `work()`, and turns std::bad_alloc into kOutOfMemory. The public entry points use it, so
// that callers only have to catch Error.
template <class Work>
decltype(auto) CatchingBadAlloc(const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    FailOutOfMemory();
  }
}

}  // namespace internal
}  // namespace oarlock

// Throws kInvalidArgument unless `condition` holds. The message is only built on failure.
#define OARLOCK_ENFORCE(condition, ...) \
  ((condition) ? void() : ::oarlock::Fail(::oarlock::ErrorCode::kInvalidArgument, __VA_ARGS__))

#endif  // OARLOCK_PLATFORM_ERROR_H_
