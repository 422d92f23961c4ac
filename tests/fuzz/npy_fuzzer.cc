// Fuzzes the reader of .npy files.

#include "oarlock/tests/fuzz/input_file.h"
#include "oarlock/tools/cli/npy.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return oarlock::test::ReadAsFile(data, size, [](const std::string& path) {
    oarlock::internal::ToDoubles(oarlock::cli::ReadNpy(path, 1 << 20));
  });
}
