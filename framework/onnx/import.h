// Imports ONNX models as Programs. The importer has two parts: reader/ parses and checks a model,
// and converters/ turns its nodes into Oarlock's ops. docs/ops.md says what is supported.

#ifndef OARLOCK_FRAMEWORK_ONNX_IMPORT_H_
#define OARLOCK_FRAMEWORK_ONNX_IMPORT_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/framework/graph/program.h"
#include "oarlock/framework/onnx/extensions.h"
#include "oarlock/platform/options.h"

namespace oarlock {

// Reads an ONNX model, which may be binary or in ONNX's text syntax. Throws kInvalidArgument if the
// model is damaged or holds a tensor larger than options.max_tensor_bytes. Throws kUnsupported,
// with a list, if it needs features that Oarlock lacks. An input that has an initializer gets that
// as its default value, and comes after the inputs that have none.
Program ImportOnnx(const std::string& path, const Options& options = {},
                   const OnnxExtensions& extensions = {});

namespace internal {

// The external data files that an import has read, as absolute paths with symbolic links
// unresolved. The model's own file is not among them.
using ExternalFiles = std::set<std::filesystem::path>;

// Works like ImportOnnx, and adds the external data files to `files` unless that is null.
Program ImportOnnxFile(const std::string& path, const Options& options,
                       const OnnxExtensions& extensions, ExternalFiles* files);

// Works like ImportOnnxFile on a model in memory. It looks for external data beside `path`, and
// refuses such data if `path` is empty.
Program ImportOnnxBytes(std::string_view bytes, const std::string& path, const Options& options,
                        const OnnxExtensions& extensions = {}, ExternalFiles* files = nullptr);

// Adds a node of an ONNX op to a program, with the meaning that the newest opset gives it. An
// optional input that is left out has no value.
std::vector<Value> AddOnnxNode(Program& program, std::string_view op_type, AttributeMap attributes,
                               const std::vector<std::optional<Value>>& inputs, size_t outputs);

// Reads a file that holds a TensorProto, as the files of ONNX's test data do, or a SequenceProto or
// an OptionalProto if `spec` declares that. A sequence gives its two tensors.
std::vector<Tensor> ReadOnnxValue(const std::string& path, const InputSpec& spec,
                                  int64_t max_tensor_bytes);

// Returns the sorted names of the ONNX ops that are converted directly.
std::vector<std::string> ConvertedOps();
// Returns the sorted names of the other ops for which ONNX's library has a function body to inline.
std::vector<std::string> OpsDefinedByFunctions();

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_ONNX_IMPORT_H_
