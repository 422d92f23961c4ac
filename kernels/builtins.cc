// Assembles the built-in registry from the ops, the rewrites and the three backends.

#include "oarlock/kernels/builtins.h"

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/kernels/tuned/backend.h"

namespace oarlock {

Registry BuiltinRegistry() {
  Registry registry;
  // Every other op is registered with its native kernel. These are always lowered, and have none.
  registry.AddOps<InstanceNorm, SoftmaxCrossEntropy, Stack>();
  internal::kernels::native::RegisterBackend(registry);
  internal::RegisterRewrites(registry);
  onednn::internal::RegisterBackend(registry);
  internal::kernels::tuned::RegisterBackend(registry);
  internal::kernels::native::RegisterWidened(registry);
  registry.MarkPatternsBuiltIn();
  return registry;
}

std::shared_ptr<const Registry> DefaultRegistry() {
  static const std::shared_ptr<const Registry> shared = [] {
    auto registry = std::make_shared<Registry>(BuiltinRegistry());
    internal::ApplyAdditions(*registry, /*with_kernels=*/true);
    return registry;
  }();
  return shared;
}

}  // namespace oarlock
