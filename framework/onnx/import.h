#ifndef OARLOCK_FRAMEWORK_ONNX_IMPORT_H_
#define OARLOCK_FRAMEWORK_ONNX_IMPORT_H_

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/framework/graph/program.h"
#include "oarlock/platform/options.h"

namespace oarlock {

// Reads an ONNX model, binary or in ONNX's text syntax. Throws kInvalidArgument if it is damaged or
// holds a tensor past the options' max_tensor_bytes, and kUnsupported with a list of what is
// missing. An input that has an initializer gets it as its default, and comes after those that have
// none.
Program ImportOnnx(const std::string& path, const Options& options = {});

namespace internal {

// The files of external data that an import has read, as absolute paths with their links left as
// they are. The model's own file is not among them.
using ExternalFiles = std::set<std::filesystem::path>;

// The same, and adds to `files` unless that is null.
Program ImportOnnxFile(const std::string& path, const Options& options, ExternalFiles* files);

// The same from memory. External data is looked for beside `path`, unless that is empty.
Program ImportOnnxBytes(std::string_view bytes, const std::string& path, const Options& options,
                        ExternalFiles* files = nullptr);

// A file that holds one TensorProto, as ONNX's test data does.
Tensor ReadOnnxTensor(const std::string& path, int64_t max_tensor_bytes);

// The ops that have a converter, and the others that ONNX's library defines by functions.
std::vector<std::string> ConvertedOps();
std::vector<std::string> OpsDefinedByFunctions();

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_ONNX_IMPORT_H_
