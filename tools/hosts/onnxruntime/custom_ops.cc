// ONNX Runtime refuses a model with an op that it has no schema for, before any provider sees the
// node. So this file declares the ops of the provider's op libraries to it, as custom ops that take
// any tensors and have no kernel. The provider then claims their nodes like any others.

#include <onnxruntime_cxx_api.h>

#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "oarlock/tools/hosts/onnxruntime/options.h"
#include "oarlock/tools/hosts/onnxruntime/status.h"

namespace oarlock::ort {
namespace {

struct DeclaredOp : OrtCustomOp {
  explicit DeclaredOp(std::string op_type)
      : OrtCustomOp{ORT_API_VERSION}, type(std::move(op_type)) {
    using Op = const OrtCustomOp*;
    GetName = [](Op op) { return static_cast<const DeclaredOp*>(op)->type.c_str(); };
    GetExecutionProviderType = [](Op) { return kName; };
    GetInputTypeCount = GetOutputTypeCount = [](Op) { return size_t{1}; };
    GetInputType =
        GetOutputType = [](Op, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](Op, size_t) { return INPUT_OUTPUT_VARIADIC; };
    GetInputMemoryType = [](Op, size_t) { return OrtMemTypeDefault; };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](Op) { return 1; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](Op) { return 0; };
    GetStartVersion = [](Op) { return 1; };
    GetEndVersion = [](Op) { return INT32_MAX; };
    CreateKernelV2 = [](Op, const OrtApi* api, const OrtKernelInfo*, void**) {
      return api->CreateStatus(ORT_NOT_IMPLEMENTED, "Oarlock has not claimed this node");
    };
    KernelComputeV2 = [](void*, OrtKernelContext*) -> OrtStatus* { return nullptr; };
    KernelDestroy = [](void*) {};
  }

  std::string type;
};

struct DeclaredDomain {
  DeclaredDomain(const std::string& name, const std::set<std::string>& types)
      : domain(name.c_str()) {
    for (const std::string& type : types) domain.Add(&ops.emplace_back(type));
  }

  Ort::CustomOpDomain domain;
  std::deque<DeclaredOp> ops;
};

void DeclareOps(OrtSessionOptions* options) {
  const handles::Owned<oarlock_context> context = ContextFor(options);
  std::map<std::string, std::set<std::string>> domains;
  for (size_t i = 0; const oarlock_op_info* op = oarlock_context_op(context.get(), i); ++i) {
    const std::string name = op->name;
    const size_t dot = name.rfind('.');
    if (dot != std::string::npos) domains[name.substr(0, dot)].insert(name.substr(dot + 1));
  }
  // Sessions point at their domains, so those are never freed. Equal ones are made once.
  static std::mutex mutex;
  static auto* const declared =
      new std::map<std::pair<std::string, std::set<std::string>>, DeclaredDomain>;
  const std::scoped_lock lock(mutex);
  for (const auto& [name, types] : domains) {
    DeclaredDomain& made = declared->try_emplace({name, types}, name, types).first->second;
    Ort::ThrowOnError(Ort::GetApi().AddCustomOpDomain(options, made.domain));
  }
}

}  // namespace
}  // namespace oarlock::ort

// SessionOptions.register_custom_ops_library calls this.
extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  if (OrtStatus* failure = oarlock::ort::InitApi(base)) return failure;
  return oarlock::ort::Guard([&] { oarlock::ort::DeclareOps(options); });
}
