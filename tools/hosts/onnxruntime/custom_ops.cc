// ONNX Runtime refuses a model with an op that it has no schema for, before any provider sees the
// node. So this file declares the ops of the provider's op libraries to it, as custom ops that take
// any tensors and have no kernel. The provider then claims their nodes like any others.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "oarlock/tools/hosts/onnxruntime/options.h"
#include "oarlock/tools/hosts/onnxruntime/status.h"

namespace oarlock::ort {
namespace {

// An op's type, and whether its outputs have the dtype of its first input. If so, ONNX Runtime
// infers theirs. Otherwise the model must declare them.
using Signature = std::pair<std::string, bool>;

// Tries the op's shape rule on f32 inputs of a few ranks.
bool KeepsDType(const oarlock_context* context, const oarlock_op_info& op) {
  std::array<int64_t, 5> shape = {4, 4, 4, 4, 4};
  for (int32_t rank = 1; rank <= std::ssize(shape); ++rank) {
    const std::vector<DLTensor> inputs(
        op.min_inputs, {nullptr, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape.data()});
    std::vector<DLManagedTensorVersioned*> outputs(op.num_outputs);
    if (oarlock_infer(context, op.name, nullptr, inputs.data(), inputs.size(), outputs.data(),
                      outputs.size()) != OARLOCK_OK) {
      continue;
    }
    const std::vector<handles::Result> results(outputs.begin(), outputs.end());
    return std::ranges::all_of(results, [](const handles::Result& y) {
      return y->dl_tensor.dtype.code == kDLFloat && y->dl_tensor.dtype.bits == 32;
    });
  }
  return false;
}

struct DeclaredOp : OrtCustomOp {
  explicit DeclaredOp(const Signature& signature)
      : OrtCustomOp{ORT_API_VERSION}, type(signature.first), keeps_dtype(signature.second) {
    using Op = const OrtCustomOp*;
    GetName = [](Op op) { return static_cast<const DeclaredOp*>(op)->type.c_str(); };
    GetExecutionProviderType = [](Op) { return kName; };
    GetInputTypeCount = [](Op) { return size_t{2}; };
    GetOutputTypeCount = [](Op) { return size_t{1}; };
    GetInputType =
        GetOutputType = [](Op, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; };
    GetInputCharacteristic = [](Op, size_t i) {
      return i == 0 ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_VARIADIC;
    };
    GetOutputCharacteristic = [](Op, size_t) { return INPUT_OUTPUT_VARIADIC; };
    GetInputMemoryType = [](Op, size_t) { return OrtMemTypeDefault; };
    GetVariadicInputMinArity = GetVariadicInputHomogeneity = [](Op) { return 0; };
    GetVariadicOutputMinArity = [](Op) { return 1; };
    GetVariadicOutputHomogeneity = [](Op op) {
      return static_cast<const DeclaredOp*>(op)->keeps_dtype ? 1 : 0;
    };
    GetStartVersion = [](Op) { return 1; };
    GetEndVersion = [](Op) { return INT32_MAX; };
    CreateKernelV2 = [](Op, const OrtApi* api, const OrtKernelInfo*, void**) {
      return api->CreateStatus(ORT_NOT_IMPLEMENTED, "Oarlock has not claimed this node");
    };
    KernelComputeV2 = [](void*, OrtKernelContext*) -> OrtStatus* { return nullptr; };
    KernelDestroy = [](void*) {};
  }

  std::string type;
  bool keeps_dtype;
};

struct DeclaredDomain {
  DeclaredDomain(const std::string& name, const std::set<Signature>& types) : domain(name.c_str()) {
    for (const Signature& type : types) domain.Add(&ops.emplace_back(type));
  }

  Ort::CustomOpDomain domain;
  std::deque<DeclaredOp> ops;
};

void DeclareOps(OrtSessionOptions* options) {
  const handles::Owned<oarlock_context> context = ContextFor(options);
  std::map<std::string, std::set<Signature>> domains;
  for (size_t i = 0; const oarlock_op_info* op = oarlock_context_op(context.get(), i); ++i) {
    const std::string name = op->name;
    const size_t dot = name.rfind('.');
    if (dot != std::string::npos)
      domains[name.substr(0, dot)].emplace(name.substr(dot + 1), KeepsDType(context.get(), *op));
  }
  // Sessions point at their domains, so those are never freed. Equal ones are made once.
  static std::mutex mutex;
  static auto* const declared =
      new std::map<std::pair<std::string, std::set<Signature>>, DeclaredDomain>;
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
