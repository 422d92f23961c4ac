// Imports Paddle's inference models as Programs. reader/ parses the files, graph.cc makes their ops
// nodes, and converters/ turns those into Oarlock's ops. docs/hosts/paddle.md says what is
// supported.

#ifndef OARLOCK_FRAMEWORK_PADDLE_IMPORT_H_
#define OARLOCK_FRAMEWORK_PADDLE_IMPORT_H_

#include <string>
#include <string_view>

#include "oarlock/framework/onnx/import.h"

namespace oarlock {

// Reads a model from its .json or .pdmodel file, or from the folder that has it. Its parameters are
// in the .pdiparams file of the same name. Errors are as in ImportOnnx.
Program ImportPaddle(const std::string& path, const Options& options = {});

// Calls ImportPaddle for a folder or a Paddle model, and ImportOnnx for anything else.
Program ImportModel(const std::string& path, const Options& options = {},
                    const OnnxExtensions& extensions = {});

namespace internal {

// These work like ImportOnnxFile and ImportOnnxBytes, for either kind of model. A parameters file
// counts as external data, and so does the model's own file if `path` is its folder.
Program ImportModelFile(const std::string& path, const Options& options,
                        const OnnxExtensions& extensions, ExternalFiles* files);
Program ImportModelBytes(std::string_view bytes, const std::string& path, const Options& options,
                         const OnnxExtensions& extensions = {}, ExternalFiles* files = nullptr);

}  // namespace internal

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_PADDLE_IMPORT_H_
