// Turns exceptions into status codes, and makes fork() wait for the calls that are under way.

#include "oarlock/tools/hosts/c/boundary.h"

#include <absl/cleanup/cleanup.h>
#include <pthread.h>

#include <exception>
#include <new>
#include <string>

namespace oarlock::c_api {
namespace {

constexpr const char* kOutOfMemory = "out of memory";

thread_local const char* last_error = "";
// This counts the thread's nested calls, since a host's kernel may call Oarlock again.
thread_local int depth = 0;

// Every call holds this lock for reading, and fork() takes it for writing. So no other thread is
// inside Oarlock or oneDNN during a fork, and the child inherits none of their locks in a held
// state. A thread that forks from within a call skips the lock, since it would wait for itself.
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

[[maybe_unused]] const int kForkHandlersInstalled = pthread_atfork(BeforeFork, InParent, InChild);

// Stores the message for oarlock_last_error. Copying it can itself run out of memory.
oarlock_status Record(oarlock_status status, const char* message) noexcept try {
  thread_local std::string copy;
  last_error = copy.assign(message).c_str();
  return status;
} catch (const std::bad_alloc&) {
  last_error = kOutOfMemory;
  return OARLOCK_OUT_OF_MEMORY;
}

}  // namespace

oarlock_status Guard(FunctionRef<void()> body) noexcept {
  if (depth++ == 0) pthread_rwlock_rdlock(&calls);
  oarlock_status status = OARLOCK_OK;
  try {
    body();
  } catch (const Error& error) {
    static_assert(static_cast<int>(ErrorCode::kCancelled) + 1 == OARLOCK_CANCELLED);
    status = Record(static_cast<oarlock_status>(static_cast<int>(error.code()) + 1), error.what());
  } catch (const std::bad_alloc&) {
    status = Record(OARLOCK_OUT_OF_MEMORY, kOutOfMemory);
  } catch (const std::exception& error) {
    status = Record(OARLOCK_INTERNAL, error.what());
  } catch (...) {
    status = Record(OARLOCK_INTERNAL, "a callback threw an exception");
  }
  if (--depth == 0) pthread_rwlock_unlock(&calls);
  return status;
}

bool AskHost(int32_t (*question)(void*), void* user) {
  if (depth > 1) return question(user) != 0;
  pthread_rwlock_unlock(&calls);
  depth = 0;
  const absl::Cleanup relock = [] {
    depth = 1;
    pthread_rwlock_rdlock(&calls);
  };
  return question(user) != 0;
}

}  // namespace oarlock::c_api

uint32_t oarlock_api_version() { return OARLOCK_API_VERSION; }
const char* oarlock_last_error() { return oarlock::c_api::last_error; }
