// Registers the oneDNN backend, and applies the options that turn it off.

#include "oarlock/kernels/onednn/backend.h"

#include <algorithm>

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

}  // namespace

void RegisterBackend(Registry& registry) {
  registry.AddBackend({.name = std::string(kOnednnBackend),
                       .priority = 100,
                       .disabled = Disabled,
                       .multiplies_bf16 = true});
  RegisterActivations(registry);
  RegisterNorms(registry);
  RegisterConv(registry);
  RegisterConvGrad(registry);
  RegisterElementwise(registry);
  RegisterMatmul(registry);
  RegisterMovement(registry);
  RegisterPool(registry);
  RegisterSoftmax(registry);
  AddFusionPatterns(
      registry, kOnednnBackend,
      [](const Op& fused, const Inputs& in, const Options&) { return FusionRefusal(fused, in); });
}

}  // namespace oarlock::onednn::internal
