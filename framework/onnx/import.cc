#include "oarlock/framework/onnx/import.h"

#include <clocale>
#include <new>
#include <sstream>
#include <utility>

#include "oarlock/framework/onnx/converters/walk.h"
#include "oarlock/framework/onnx/reader/reader.h"
#include "oarlock/platform/file.h"

namespace oarlock {
namespace internal {
namespace {

// ONNX's library parses numbers by the thread's locale, in text models and in its own function
// bodies. While this lives, that is the C locale, whatever the host has set.
class ScopedCLocale {
 public:
  ScopedCLocale() : c_(newlocale(LC_ALL_MASK, "C", nullptr)) {
    if (c_ == nullptr) throw std::bad_alloc();
    before_ = uselocale(c_);
  }
  ScopedCLocale(const ScopedCLocale&) = delete;
  ScopedCLocale& operator=(const ScopedCLocale&) = delete;
  ~ScopedCLocale() {
    uselocale(before_);
    freelocale(c_);
  }

 private:
  locale_t c_;
  locale_t before_ = nullptr;
};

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
    const ScopedCLocale locale;
    InputFile file = OpenFile(path);
    // A pipe behind a link, such as /dev/stdin, has no folder in which to look for external data.
    const bool has_folder = file.size || !std::filesystem::is_symlink(path);
    return Import(ReadModel(file.stream, file.size),
                  {has_folder ? path : "", options.max_tensor_bytes, files});
  } catch (const Error& error) {
    Fail(error.code(), Printable(path), ": ", error.what());
  } catch (const std::bad_alloc&) {
    FailOutOfMemory();
  }
}

Program ImportOnnxBytes(std::string_view bytes, const std::string& path, const Options& options,
                        ExternalFiles* files) {
  const ScopedCLocale locale;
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
