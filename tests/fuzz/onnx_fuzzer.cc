// Fuzzes the ONNX importer. The model is run too, since converters run only once shapes are known.
#include <filesystem>
#include <set>
#include <sstream>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/tests/fuzz/input_file.h"
#include "oarlock/tools/cli/inputs.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace oarlock;
  return test::ReadAsFile(data, size, [&](const std::string& path) {
    const Options options{.use_onednn = size % 2 == 0, .threads = 1, .max_tensor_bytes = 1 << 16};
    const Session session(ImportOnnx(path, options), DefaultRegistry(), options);
    std::ostringstream notes;
    std::set<std::filesystem::path> read;
    // A loop may be valid and yet never end.
    int questions = 0;
    session.RunWith(cli::GatherInputs(session.program().inputs(),
                                      {.max_tensor_bytes = options.max_tensor_bytes}, read, notes),
                    {.cancelled = [&] { return ++questions > 200; }});
  });
}
