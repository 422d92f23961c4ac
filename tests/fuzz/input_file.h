// Passes a fuzzer's bytes to code that reads files.

#ifndef OARLOCK_TESTS_FUZZ_INPUT_FILE_H_
#define OARLOCK_TESTS_FUZZ_INPUT_FILE_H_

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "oarlock/platform/error.h"

namespace oarlock::test {

// Calls `read` with the path of an in-memory file that holds these bytes. Any Error but kInternal
// is an acceptable response to them.
template <class Read>
int ReadAsFile(const uint8_t* data, size_t size, const Read& read) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size))
    std::abort();
  try {
    read(oarlock::internal::StrCat("/proc/self/fd/", file));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInternal) throw;
  }
  return 0;
}

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_FUZZ_INPUT_FILE_H_
