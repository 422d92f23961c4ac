#include "oarlock/tools/c_api/boundary.h"

#include <pthread.h>

#include <exception>
#include <string>

namespace oarlock::c_api {
namespace {

thread_local std::string last_error;
thread_local int depth = 0;  // A host's kernel may call in again.

// Calls share it. A fork takes it whole, so that the child inherits no lock that is held, in
// Oarlock or in oneDNN.
pthread_rwlock_t calls = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

void BeforeFork() {
  if (depth > 0) return;
  pthread_rwlock_wrlock(&calls);
}
void InParent() {
  if (depth == 0) pthread_rwlock_unlock(&calls);
}
void InChild() {
  if (depth == 0) calls = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

[[maybe_unused]] const int kWatchingForks = pthread_atfork(BeforeFork, InParent, InChild);

}  // namespace

oarlock_status Guard(FunctionRef<void()> body) noexcept {
  if (depth++ == 0) pthread_rwlock_rdlock(&calls);
  oarlock_status status = OARLOCK_OK;
  try {
    body();
  } catch (const std::exception& error) {
    const auto* own = dynamic_cast<const Error*>(&error);
    static_assert(static_cast<int>(ErrorCode::kInternal) + 1 == OARLOCK_INTERNAL);
    status = own != nullptr ? static_cast<oarlock_status>(static_cast<int>(own->code()) + 1)
                            : OARLOCK_INTERNAL;
    last_error = error.what();
  } catch (...) {
    status = OARLOCK_INTERNAL;
    last_error = "a callback threw an exception";
  }
  if (--depth == 0) pthread_rwlock_unlock(&calls);
  return status;
}

}  // namespace oarlock::c_api

uint32_t oarlock_api_version() { return OARLOCK_API_VERSION; }
const char* oarlock_last_error() { return oarlock::c_api::last_error.c_str(); }
