#include "oarlock/framework/onnx/import.h"

#include <sstream>
#include <utility>

#include "oarlock/framework/onnx/reader.h"
#include "oarlock/framework/onnx/walk.h"
#include "oarlock/platform/file.h"

namespace oarlock {
namespace internal {
namespace {

class ProgramSink final : public GraphSink {
 public:
  explicit ProgramSink(Program& program) : program_(program) {}

  Value Constant(const Tensor& tensor, const std::string& name) override {
    return program_.Constant(tensor, name);
  }

  std::vector<Value> Add(const Op& op, std::vector<Value> inputs,
                         const std::vector<std::string>& names) override {
    const std::vector<Value> outputs = program_.AddMany(op, std::move(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) program_.Rename(outputs[i], names[i]);
    return outputs;
  }

 private:
  Program& program_;
};

Program Import(onnx::ModelProto proto, const TensorSource& source) {
  const ModelDef model = ReadDefinition(proto, source);
  Program program;
  Scope scope;
  for (const InputSpec& spec : model.inputs) scope[spec.name] = program.Input(spec);
  ProgramSink sink(program);
  Walk(*model.graph, scope, sink);
  for (const std::string& name : model.graph->outputs) program.Output(name, Require(scope, name));
  for (const InputSpec& output : model.outputs) program.Declare(output);
  return program;
}

}  // namespace

Program ImportOnnxFile(const std::string& path, const Options& options, ExternalFiles* files) {
  try {
    InputFile file = OpenFile(path);
    return Import(ReadModel(file.stream, file.size), {path, options.max_tensor_bytes, files});
  } catch (const Error& error) {
    Fail(error.code(), Printable(path), ": ", error.what());
  }
}

Program ImportOnnxBytes(std::string_view bytes, const std::string& path, const Options& options,
                        ExternalFiles* files) {
  std::istringstream stream{std::string(bytes)};
  onnx::ModelProto proto = ReadModel(stream, std::ssize(bytes));
  stream = {};
  return Import(std::move(proto), {path, options.max_tensor_bytes, files});
}

}  // namespace internal

Program ImportOnnx(const std::string& path, const Options& options) {
  return internal::ImportOnnxFile(path, options, nullptr);
}

}  // namespace oarlock
