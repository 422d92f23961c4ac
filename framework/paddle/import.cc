// Connects the readers to the converters, and builds the Program.

#include "oarlock/framework/paddle/import.h"

#include <new>

#include "oarlock/framework/onnx/converters/emit.h"
#include "oarlock/framework/onnx/reader/limits.h"
#include "oarlock/framework/paddle/graph.h"
#include "oarlock/framework/paddle/reader/dtypes.h"
#include "oarlock/framework/paddle/reader/model_files.h"
#include "oarlock/framework/paddle/reader/parameters.h"
#include "oarlock/platform/file.h"
#include "oarlock/platform/file_formats.h"

namespace oarlock {

namespace internal {
namespace {

namespace fs = std::filesystem;
using paddle::Format;

Program ImportPaddleBytes(std::string_view bytes, const fs::path& path, const Options& options,
                          ExternalFiles* files) {
  CheckFileSize(std::ssize(bytes));
  const paddle::ProgramDesc desc = paddle::FormatOf(bytes) == Format::kJson
                                       ? paddle::ReadJsonProgram(bytes)
                                       : paddle::ReadLegacyProgram(bytes);
  const paddle::ModelGraph model = paddle::GraphOf(desc);
  std::map<std::string, Tensor> parameters;
  if (!desc.parameters.empty()) {
    OARLOCK_ENFORCE(!path.empty(),
                    "it has a parameters file, so the model must be loaded by its path");
    const fs::path file = paddle::ParametersOf(path);
    parameters = paddle::ReadParameters(file, desc.parameters, options.max_tensor_bytes);
    if (files != nullptr) files->insert(fs::absolute(file));
  }

  Program program;
  Scope scope;
  auto name = model.graph->inputs.begin();
  for (const InputSpec& input : model.inputs) scope[*name++] = program.Input(input);
  for (const paddle::Declaration& parameter : desc.parameters)
    scope[*name++] = program.Constant(parameters.at(parameter.variable), parameter.name);
  EmitGraph(*model.graph, scope, program);
  for (size_t i = 0; i < desc.outputs.size(); ++i) {
    const paddle::Declaration& output = desc.outputs[i];
    program.Output(output.name, RequireValue(scope, model.graph->outputs[i]));
    if (const std::optional<DType> dtype = paddle::DTypeNamed(output.dtype))
      program.Declare({output.name, *dtype, output.dims});
  }
  return program;
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;  // Opening the path later reports any error.
  return fs::is_directory(path, ignored);
}

Program ImportPaddleFile(const fs::path& given, const Options& options, ExternalFiles* files) try {
  OARLOCK_ENFORCE(given.extension() != ".pdiparams",
                  "it holds only parameters: give the .json or .pdmodel file beside it");
  const fs::path path = IsFolder(given) ? paddle::ModelInFolder(given) : given;
  if (files != nullptr && path != given) files->insert(fs::absolute(path));
  InputFile file = OpenFile(path);
  OARLOCK_ENFORCE(file.size.has_value(), "a Paddle model must be a regular file");
  CheckFileSize(file.size.value_or(0));
  const std::string bytes = ReadUpTo(file.stream, file.size.value_or(0));
  if (paddle::FormatOf(bytes) == Format::kOther) {
    RefuseLfsPointer(bytes);
    RefuseOtherFormat(bytes, "a Paddle model");
    Fail(ErrorCode::kInvalidArgument,
         bytes.empty() ? "the file is empty" : "not a Paddle model, or damaged");
  }
  return ImportPaddleBytes(bytes, path, options, files);
} catch (const Error& error) {
  Fail(error.code(), Printable(given.string()), ": ", error.what());
} catch (const std::bad_alloc&) {
  FailOutOfMemory();
}

}  // namespace

Program ImportModelFile(const std::string& path, const Options& options,
                        const OnnxExtensions& extensions, ExternalFiles* files) {
  const bool is_paddle = IsFolder(path) || path.ends_with(".pdmodel") ||
                         path.ends_with(".pdiparams") ||
                         paddle::FormatOfFile(path) != Format::kOther;
  return is_paddle ? ImportPaddleFile(path, options, files)
                   : ImportOnnxFile(path, options, extensions, files);
}

Program ImportModelBytes(std::string_view bytes, const std::string& path, const Options& options,
                         const OnnxExtensions& extensions, ExternalFiles* files) {
  return paddle::FormatOf(bytes) != Format::kOther
             ? ImportPaddleBytes(bytes, path, options, files)
             : ImportOnnxBytes(bytes, path, options, extensions, files);
}

}  // namespace internal

Program ImportPaddle(const std::string& path, const Options& options) {
  return internal::ImportPaddleFile(path, options, nullptr);
}

Program ImportModel(const std::string& path, const Options& options,
                    const OnnxExtensions& extensions) {
  return internal::ImportModelFile(path, options, extensions, nullptr);
}

}  // namespace oarlock
