// Assembles the built-in registry from the ops, the rewrites and the three backends.

#include "oarlock/kernels/builtins.h"

#include <array>
#include <atomic>
#include <vector>

#include "oarlock/framework/ops/nn/loss.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/kernels/tuned/backend.h"

namespace oarlock {
namespace {

// Returns the functions that the macros have recorded, either for kernels or for ops.
std::vector<void (*)(Registry&)>& Additions(bool kernels) {
  static std::array<std::vector<void (*)(Registry&)>, 2> additions;
  return additions[kernels ? 1 : 0];
}

// This is set once the default registry has been created.
std::atomic<bool> frozen = false;

}  // namespace

Registry BuiltinRegistry() {
  Registry registry;
  // Every other op is registered with its native kernel. This one is always lowered, and has none.
  registry.AddOps<SoftmaxCrossEntropy>();
  internal::kernels::native::RegisterBackend(registry);
  internal::RegisterRewrites(registry);
  onednn::internal::RegisterBackend(registry);
  internal::kernels::tuned::RegisterBackend(registry);
  registry.MarkPatternsBuiltIn();
  return registry;
}

std::shared_ptr<const Registry> DefaultRegistry() {
  static const std::shared_ptr<const Registry> shared = [] {
    frozen = true;
    auto registry = std::make_shared<Registry>(BuiltinRegistry());
    // All ops are added before any kernel, because source files are initialised in no fixed order.
    for (const bool kernels : {false, true}) {
      for (const auto add : Additions(kernels)) add(*registry);
    }
    return registry;
  }();
  return shared;
}

bool internal::AddToDefaultRegistry(void (*add)(Registry&), bool is_kernel) {
  OARLOCK_ENFORCE(!frozen, "the default registry is already in use: add to BuiltinRegistry()");
  Additions(is_kernel).push_back(add);
  return true;
}

}  // namespace oarlock
