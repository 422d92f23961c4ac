// Registers the oneDNN backend, and applies the options that turn it off.

#include "oarlock/kernels/onednn/backend.h"

#include <algorithm>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/fusion.h"
#include "oarlock/kernels/onednn/limits.h"

namespace oarlock::onednn::internal {
namespace {

// Returns why the options rule oneDNN out for this op, or "".
std::string Disabled(const Options& options, std::string_view op) {
  // A list that names "conv" also names "fused_conv" and "int8_conv".
  const bool fused = op.starts_with("fused_") || op.starts_with("int8_");
  const std::string_view base = fused ? op.substr(op.find('_') + 1) : op;
  const auto lists = [&](const std::vector<std::string>& ops) {
    return std::ranges::count(ops, op) + std::ranges::count(ops, base) > 0;
  };
  if (!options.use_onednn) return "use_onednn is off";
  if (lists(options.onednn_ops_off)) return "onednn_ops_off names this op";
  if (!options.onednn_ops_on.empty() && !lists(options.onednn_ops_on)) {
    return "onednn_ops_on does not name this op";
  }
  return "";
}

// Creating a primitive takes 50 to 500 µs, which a small op that only passes over memory never
// repays if its shape keeps changing. The churn of generated code also fragments the heap. Someone
// who turns kernels off wants to choose, and gets oneDNN at any size.
std::string_view NotWorthCreating(const PrepareContext& p) {
  if (!p.problem().dims_vary() || p.num_inputs() == 0 || !p.options().kernels_off.empty())
    return "";
  const Op& op = p.op();
  int64_t work = std::max(NumElements(p.input(0).dims), NumElements(p.output(0).dims));
  if (op.TryAs<Matmul>() != nullptr) {
    work = std::min<int64_t>(work, 1 << 20) * std::min<int64_t>(p.input(0).dims.back(), 1 << 20);
  } else if (IsAnyOf<AvgPool, GlobalAvgPool, GlobalMaxPool, GroupNorm, Lrn, MaxPool, Resize>(op)) {
    // These gain more from oneDNN, which is worth a primitive for each size of a batch.
    if (p.problem().open_dims != OpenDims::kInner) return "";
  } else if (!UnaryOf(op) && !BinaryOf(op) &&
             !IsAnyOf<AddN, ChannelShuffle, Concat, LayerNorm, LogSoftmax, ReduceMean, ReduceSum,
                      Reorder, Softmax, Split>(op)) {
    return "";
  }
  return work < 1 << 18 ? "the shape varies, and so small an op would not repay its primitive" : "";
}

}  // namespace

void RegisterBackend(Registry& registry) {
  registry.AddBackend(
      {.name = std::string(kOnednnBackend),
       .priority = 100,
       .disabled = Disabled,
       .multiplies_bf16 = true,
       .refusal = NotWorthCreating,
       .has_dtype = [](DType dtype) { return dtype != DType::kBF16 || HasBf16Products(); }});
  RegisterActivations(registry);
  RegisterNorms(registry);
  RegisterConv(registry);
  RegisterConvGrad(registry);
  RegisterElementwise(registry);
  RegisterMatmul(registry);
  RegisterMovement(registry);
  RegisterPool(registry);
  RegisterRecurrent(registry);
  RegisterResize(registry);
  RegisterSoftmax(registry);
  AddFusionPatterns(
      registry, kOnednnBackend,
      [](const Op& fused, const Inputs& in, const Options&) { return FusionRefusal(fused, in); });
}

}  // namespace oarlock::onednn::internal
