// Connects the reader to the converters, and builds the Program.

#include "oarlock/framework/onnx/import.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <clocale>
#include <new>
#include <sstream>
#include <utility>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/converters/emit.h"
#include "oarlock/framework/onnx/converters/host_nodes.h"
#include "oarlock/framework/onnx/reader/reader.h"
#include "oarlock/framework/onnx/reader/schemas.h"
#include "oarlock/platform/file.h"
#include "oarlock/platform/parallel.h"

namespace oarlock {
namespace internal {
namespace {

// Switches this thread to the C locale until the returned object is destroyed. ONNX's library
// parses numbers by the thread's locale, both in text models and in its own function bodies, and
// the host may have set any locale.
auto UseCLocale() {
  const locale_t c_locale = newlocale(LC_ALL_MASK, "C", nullptr);
  if (c_locale == nullptr) throw std::bad_alloc();
  return absl::Cleanup([c_locale, previous = uselocale(c_locale)] {
    uselocale(previous);
    freelocale(c_locale);
  });
}

bool HasConverter(std::string_view op_type) { return FindConverter(op_type) != nullptr; }

Program Import(onnx::ModelProto proto, const TensorSource& source, const Options& options,
               const OnnxExtensions& extensions) {
  // Weights do not come from the host's allocator, so that their pages can be given back.
  const ThreadScope threads(std::clamp(options.threads, 0, kMaxThreads), options.thread_pool.get());
  const HostNodes host(extensions);
  const auto find = [&](const std::string& name) { return host.Find(name); };
  const ModelDef model = ReadDefinition(proto, source, {HasConverter, UnsupportedFeatureOf, find});
  Program program;
  Scope scope;
  for (const InputSpec& spec : model.inputs) scope[spec.name] = program.Input(spec);
  EmitGraph(*model.graph, scope, program);
  for (const std::string& name : model.graph->outputs)
    program.Output(name, RequireValue(scope, name));
  return program;
}

}  // namespace

Program ImportOnnxFile(const std::string& path, const Options& options,
                       const OnnxExtensions& extensions, ExternalFiles* files) {
  try {
    const auto restore_locale = UseCLocale();
    InputFile file = OpenFile(path);
    // A pipe behind a link, such as /dev/stdin, has no folder in which to look for external data.
    const bool has_folder = file.size || !std::filesystem::is_symlink(path);
    return Import(ReadModel(file.stream, file.size),
                  {has_folder ? path : "", options.max_tensor_bytes, files}, options, extensions);
  } catch (const Error& error) {
    Fail(error.code(), Printable(path), ": ", error.what());
  } catch (const std::bad_alloc&) {
    FailOutOfMemory();
  }
}

Program ImportOnnxBytes(std::string_view bytes, const std::string& path, const Options& options,
                        const OnnxExtensions& extensions, ExternalFiles* files) {
  const auto restore_locale = UseCLocale();
  std::istringstream stream{std::string(bytes)};
  onnx::ModelProto proto = ReadModel(stream, std::ssize(bytes));
  stream = {};
  return Import(std::move(proto), {path, options.max_tensor_bytes, files}, options, extensions);
}

std::vector<Value> AddOnnxNode(Program& program, std::string_view op_type, AttributeMap attributes,
                               const std::vector<std::optional<Value>>& inputs, size_t outputs) {
  if (!HasConverter(op_type)) Fail(ErrorCode::kUnsupported, "ONNX's op ", Quoted(op_type));
  OARLOCK_ENFORCE(outputs > 0, "a node needs an output");
  const auto node = std::make_shared<const NodeDef>(
      NewestNode(op_type, inputs.size(), outputs, std::move(attributes)));
  Scope scope;
  for (size_t i = 0; i < inputs.size(); ++i) scope[node->inputs[i]] = inputs[i];
  EmitGraph({.nodes = {node}}, scope, program);
  std::vector<Value> values(outputs);
  for (size_t i = 0; i < outputs; ++i) values[i] = RequireValue(scope, node->outputs[i]);
  return values;
}

std::vector<std::string> OpsDefinedByFunctions() {
  std::vector<std::string> names = OpsWithFunctionBodies();
  std::erase_if(names, HasConverter);
  return names;
}

}  // namespace internal

Program ImportOnnx(const std::string& path, const Options& options,
                   const OnnxExtensions& extensions) {
  return internal::ImportOnnxFile(path, options, extensions, nullptr);
}

}  // namespace oarlock
