#include "oarlock/kernels/onednn/register.h"

#include <algorithm>

namespace oarlock::internal {
namespace {

std::string Disabled(const Options& options, std::string_view op) {
  const auto lists = [&](const std::vector<std::string>& ops) {
    return std::ranges::find(ops, op) != ops.end();
  };
  if (!options.use_onednn) return "use_onednn is off";
  if (lists(options.onednn_ops_off)) return "onednn_ops_off names this op";
  if (!options.onednn_ops_on.empty() && !lists(options.onednn_ops_on)) {
    return "onednn_ops_on does not name this op";
  }
  return "";
}

}  // namespace

void RegisterOnednnBackend(Registry& registry) {
  using namespace onednn::internal;
  registry.AddBackend({.name = std::string(kOnednnBackend), .priority = 100, .disabled = Disabled});
  RegisterActivations(registry);
  RegisterBatchNorm(registry);
  RegisterConv(registry);
  RegisterElementwise(registry);
  RegisterMatmul(registry);
  RegisterMovement(registry);
  RegisterPool(registry);
  RegisterSoftmax(registry);
}

}  // namespace oarlock::internal
