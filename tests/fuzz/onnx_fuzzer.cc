// Fuzzes the ONNX importer.
#include "oarlock/framework/onnx/import.h"
#include "oarlock/tests/fuzz/input_file.h"
#include "oarlock/tests/fuzz/run_model.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace oarlock;
  return test::ReadAsFile(data, size, [&](const std::string& path) {
    const Options options = test::FuzzOptions(size);
    test::RunModel(ImportOnnx(path, options), options);
  });
}
