// Holds the adapter's contexts, and decides when a weight may be served from its packed copy.

#include "oarlock/tools/hosts/paddle/bridge.h"

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>

#include "oarlock/tools/hosts/python/openmp.h"

namespace oarlock::paddle_host {
namespace {

using handles::Check;

DLTensor ViewOf(const DenseTensor& t) {
  using Type = phi::DataType;
  static const std::map<Type, DLDataType> kTypes = {
      {Type::FLOAT16, {kDLFloat, 16, 1}}, {Type::FLOAT32, {kDLFloat, 32, 1}},
      {Type::FLOAT64, {kDLFloat, 64, 1}}, {Type::BFLOAT16, {kDLBfloat, 16, 1}},
      {Type::INT8, {kDLInt, 8, 1}},       {Type::INT16, {kDLInt, 16, 1}},
      {Type::INT32, {kDLInt, 32, 1}},     {Type::INT64, {kDLInt, 64, 1}},
      {Type::UINT8, {kDLUInt, 8, 1}}};
  const auto type = kTypes.find(t.dtype());
  if (type == kTypes.end())
    throw std::runtime_error("Oarlock's ops do not take " + phi::DataTypeToString(t.dtype()));
  const bool has_data = t.numel() > 0;
  if (has_data && t.place().GetType() != phi::AllocationType::CPU)
    throw std::runtime_error("a tensor is not on the CPU");
  if (t.layout() == phi::DataLayout::ONEDNN)
    throw std::runtime_error("a tensor is in the layout of Paddle's own oneDNN");
  return {has_data ? const_cast<void*>(t.data()) : nullptr,
          {kDLCPU, 0},
          t.dims().size(),
          type->second,
          const_cast<int64_t*>(t.dims().Get()),
          t.meta().is_contiguous() ? nullptr : const_cast<int64_t*>(t.strides().Get())};
}

std::vector<DLTensor> ViewsOf(const Call& call) {
  std::vector<DLTensor> views;
  for (const DenseTensor* input : call.inputs) views.push_back(ViewOf(*input));
  return views;
}

// Has a context for each size of Paddle's OpenMP team, and the constants that stand for weights.
class Adapter {
 public:
  // It is never destroyed, since Paddle may call a kernel while the process exits.
  static Adapter& Get() {
    static auto* const adapter = new Adapter;
    return *adapter;
  }

  const oarlock_context* Context() {
    static const std::optional<oarlock_thread_pool> pool = python::OpenMpPool("libphi_core.so");
    const int threads = pool ? python::OpenMpThreads() : 0;
    const std::scoped_lock lock(mutex_);
    handles::Owned<oarlock_context>& context = contexts_[threads];
    if (context == nullptr) {
      context = handles::MakeContext({{"threads", std::to_string(threads)},
                                      {"max_tensor_bytes", std::to_string(int64_t{1} << 47)}},
                                     pool);
      if (uses_onednn_) Check(oarlock_context_use_onednn(context.get(), *uses_onednn_));
    }
    return context.get();
  }

  void UseOnednn(int32_t on) {
    const std::scoped_lock lock(mutex_);
    uses_onednn_ = on;
    for (const auto& entry : contexts_) oarlock_context_use_onednn(entry.second.get(), on);
  }

  // Returns a constant if the tensor holds what it held on its last use, and otherwise null. Paddle
  // does not tell a kernel that a tensor has changed, so each use hashes it.
  std::shared_ptr<const oarlock_constant> ConstantFor(const oarlock_context* context,
                                                      const DenseTensor& tensor) {
    if (tensor.numel() == 0 || !tensor.meta().is_contiguous()) return nullptr;
    const DLTensor view = ViewOf(tensor);
    Weight now{tensor.Holder(), context, tensor.dims(), tensor.dtype()};
    Check(oarlock_fingerprint(context, view.data, tensor.numel() * view.dtype.bits / 8,
                              &now.fingerprint));
    const std::scoped_lock lock(mutex_);
    if (!weights_.contains(view.data))
      std::erase_if(weights_, [](const auto& entry) { return entry.second.memory.expired(); });
    Weight& known = weights_[view.data];
    if (known.memory.expired() || known.context != context || known.dims != now.dims ||
        known.dtype != now.dtype || known.fingerprint != now.fingerprint) {
      known = now;
    } else if (known.constant == nullptr) {
      oarlock_constant* made = nullptr;
      Check(oarlock_constant_create(context, &view, &made));
      known.constant = handles::Owned<oarlock_constant>(made);
    }
    return known.constant;
  }

  void ForgetWeights() {
    const std::scoped_lock lock(mutex_);
    weights_.clear();
  }

 private:
  struct Weight {
    std::weak_ptr<phi::Allocation> memory;
    const oarlock_context* context = nullptr;
    phi::DDim dims;
    phi::DataType dtype = phi::DataType::UNDEFINED;
    uint64_t fingerprint = 0;
    std::shared_ptr<const oarlock_constant> constant;
  };

  std::mutex mutex_;
  std::map<int, handles::Owned<oarlock_context>> contexts_;
  std::optional<int32_t> uses_onednn_;
  std::map<const void*, Weight> weights_;
};

}  // namespace

std::vector<Shape> Infer(const Call& call, std::vector<Shape> shapes, size_t outputs) {
  std::vector<DLTensor> inputs;
  for (Shape& shape : shapes)
    inputs.push_back({nullptr,
                      {kDLCPU, 0},
                      static_cast<int32_t>(shape.size()),
                      {kDLFloat, 32, 1},
                      shape.data()});
  std::vector<oarlock_attribute> links = handles::LinksOf(call.attributes);
  std::vector<DLManagedTensorVersioned*> results(outputs);
  Check(oarlock_infer(Adapter::Get().Context(), call.op.c_str(), handles::Linked(links),
                      inputs.data(), inputs.size(), results.data(), outputs));
  std::vector<Shape> inferred;
  for (const handles::Result& result : std::vector<handles::Result>(results.begin(), results.end()))
    inferred.emplace_back(result->dl_tensor.shape,
                          result->dl_tensor.shape + result->dl_tensor.ndim);
  return inferred;
}

void Run(const Call& call, const std::vector<DenseTensor*>& outputs) {
  const oarlock_context* context = Adapter::Get().Context();
  const std::vector<DLTensor> inputs = ViewsOf(call);
  std::vector<oarlock_attribute> links = handles::LinksOf(call.attributes);
  if (outputs.size() > 1) {
    std::vector<DLManagedTensorVersioned*> made(outputs.size());
    Check(oarlock_call(context, call.op.c_str(), handles::Linked(links), inputs.data(),
                       inputs.size(), made.data(), made.size()));
    const std::vector<handles::Result> results(made.begin(), made.end());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr) continue;
      const DLTensor target = ViewOf(*outputs[i]);
      Check(oarlock_call_into(context, "expand", nullptr, &results[i]->dl_tensor, 1, &target));
    }
    return;
  }
  // Only a convolution's weights take much longer to pack than to hash.
  const auto weights = call.op.starts_with("conv")
                           ? Adapter::Get().ConstantFor(context, *call.inputs.at(1))
                           : nullptr;
  std::vector<const oarlock_constant*> constants(inputs.size());
  if (weights != nullptr) constants[1] = weights.get();
  const DLTensor target = ViewOf(*outputs.at(0));
  const oarlock_call_options options{sizeof(options), constants.data(), &target};
  Check(oarlock_call_with(context, &options, call.op.c_str(), handles::Linked(links), inputs.data(),
                          inputs.size(), nullptr, 0));
}

void Differentiate(const Call& call, const DenseTensor& upstream, size_t of,
                   DenseTensor* gradient) {
  std::vector<DLTensor> inputs = ViewsOf(call);
  inputs.push_back(ViewOf(upstream));
  std::vector<oarlock_attribute> links = handles::LinksOf(call.attributes);
  const DLTensor target = ViewOf(*gradient);
  Check(oarlock_gradient_into(Adapter::Get().Context(), call.op.c_str(), handles::Linked(links),
                              inputs.data(), inputs.size(), of, &target));
}

void ForgetWeights() { Adapter::Get().ForgetWeights(); }

extern "C" void OarlockPaddleUseOnednn(int32_t on) { Adapter::Get().UseOnednn(on); }

}  // namespace oarlock::paddle_host
