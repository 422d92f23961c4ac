#include "oarlock/kernels/builtins.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/kernels/tuned/backend.h"

namespace oarlock {
namespace {

struct Addition {
  void (*add)(Registry&);
  bool is_kernel;
};

std::vector<Addition>& Additions() {
  static std::vector<Addition> additions;
  return additions;
}

std::atomic<bool> frozen = false;

}  // namespace

Registry BuiltinRegistry() {
  Registry registry;
  internal::RegisterOps(registry);
  internal::RegisterRewrites(registry);
  internal::kernels::native::RegisterBackend(registry);
  onednn::internal::RegisterBackend(registry);
  internal::kernels::tuned::RegisterBackend(registry);
  return registry;
}

std::shared_ptr<const Registry> DefaultRegistry() {
  static const std::shared_ptr<const Registry> shared = [] {
    frozen = true;
    auto registry = std::make_shared<Registry>(BuiltinRegistry());
    // Ops first, since files initialise in any order.
    for (const bool kernels : {false, true}) {
      for (const Addition& addition : Additions()) {
        if (addition.is_kernel == kernels) addition.add(*registry);
      }
    }
    return registry;
  }();
  return shared;
}

bool internal::AddToDefaultRegistry(void (*add)(Registry&), bool is_kernel) {
  OARLOCK_ENFORCE(!frozen, "the default registry is already in use: add to BuiltinRegistry()");
  Additions().push_back({add, is_kernel});
  return true;
}

}  // namespace oarlock
