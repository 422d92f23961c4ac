#include "oarlock/framework/runtime/executor.h"

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/passes/optimize.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal {

Executor::Executor(std::shared_ptr<const Registry> registry, const Options& options,
                   int default_capacity)
    : registry_(std::move(registry)),
      plans_(options.plan_cache_capacity.value_or(default_capacity)) {
  OARLOCK_ENFORCE(registry_ != nullptr, "the registry is null");
  options_ = SettleOptions(*registry_, options);
  CheckPassNames(*registry_, options_);
}

std::shared_ptr<const Plan> Executor::PlanFor(
    int stage, const std::string& key, FunctionRef<std::shared_ptr<Plan>(const Planning&)> build) {
  if (auto plan = plans_.Find(stage, key)) return plan;

  // The caller's buffer may be reused by a kernel that makes eager calls of its own.
  std::string kept = key;
  const ThreadScope threads(options_.threads, options_.thread_pool.get());
  std::shared_ptr<const Plan> plan = build({*registry_, options_, weights_});
  plans_.Keep(stage, std::move(kept), plan);
  return plan;
}

void Executor::Run(const Plan& plan, std::span<const Tensor* const> inputs,
                   std::vector<Tensor>& outputs, const StepObserver* observer) {
  const ThreadScope threads(options_.threads, options_.thread_pool.get());
  if (plan.arena_bytes == 0) return RunPlan(plan, inputs, outputs, nullptr, observer);
  const Pool<Arena>::Lease arena(arenas_);
  if (arena->bytes < plan.arena_bytes) {
    *arena = {};  // Free the old one first.
    *arena = {Allocate(plan.arena_bytes), plan.arena_bytes};
  }
  RunPlan(plan, inputs, outputs, arena->memory.get(), observer);
}

void AppendInputKeys(std::string& key, std::span<const Tensor* const> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    OARLOCK_ENFORCE(inputs[i]->defined(), "input ", i, " is not defined");
    AppendTensorKey(key, *inputs[i]);
  }
}

std::vector<const Tensor*> Addresses(const std::vector<Tensor>& tensors) {
  std::vector<const Tensor*> addresses;
  addresses.reserve(tensors.size());
  for (const Tensor& tensor : tensors) addresses.push_back(&tensor);
  return addresses;
}

}  // namespace oarlock::internal
