// Fuzzes the readers of .npy and .npz files.

#include "oarlock/tests/fuzz/input_file.h"
#include "oarlock/tools/cli/npy.h"
#include "oarlock/tools/cli/npz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return oarlock::test::ReadAsFile(data, size, [&](const std::string& path) {
    if (size == 0 || data[0] != 'P') {
      oarlock::internal::ToDoubles(oarlock::cli::ReadNpy(path, 1 << 20));
      return;
    }
    oarlock::cli::NpzFile archive(path);
    for (size_t i = 0; i < archive.names().size(); ++i)
      oarlock::internal::ToDoubles(archive.Read(i, 1 << 20));
  });
}
