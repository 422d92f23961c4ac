#include "oarlock/framework/runtime/executor.h"

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/passes/optimize.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal {

Executor::Executor(std::shared_ptr<const Registry> registry, const Options& options,
                   int default_capacity)
    : registry_(std::move(registry)),
      capacity_(options.plan_cache_capacity.value_or(default_capacity)) {
  OARLOCK_ENFORCE(registry_ != nullptr, "the registry is null");
  options_ = SettleOptions(*registry_, options);
  CheckPassNames(*registry_, options_);
}

std::shared_ptr<const Plan> Executor::Find(std::string_view key) {
  const std::scoped_lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

void Executor::Keep(std::string key, std::shared_ptr<const Plan> plan) {
  Entries evicted;  // Destroyed after the lock is gone.
  const std::scoped_lock lock(mutex_);
  if (index_.contains(key)) return;
  entries_.emplace_front(std::move(key), std::move(plan));
  index_.emplace(entries_.front().first, entries_.begin());
  if (entries_.size() > capacity_) {
    index_.erase(entries_.back().first);
    evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
  }
}

std::shared_ptr<const Plan> Executor::PlanFor(
    std::string& key, std::span<const Tensor* const> inputs,
    FunctionRef<std::shared_ptr<Plan>(const Planning&)> build) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    OARLOCK_ENFORCE(inputs[i]->defined(), "input ", i, " is not defined");
    AppendTensorKey(key, *inputs[i]);
  }
  if (auto plan = Find(key)) return plan;

  // The caller's buffer may be reused by a kernel that makes eager calls of its own.
  std::string kept = key;
  const ThreadScope threads(options_.threads);
  std::shared_ptr<const Plan> plan = build({*registry_, options_, weights_});
  Keep(std::move(kept), plan);
  return plan;
}

void Executor::Run(const Plan& plan, std::span<const Tensor* const> inputs,
                   std::vector<Tensor>& outputs, const StepObserver* observer) {
  const ThreadScope threads(options_.threads);
  if (plan.arena_bytes == 0) return RunPlan(plan, inputs, outputs, nullptr, observer);
  const Pool<Arena>::Lease arena(arenas_);
  if (arena->bytes < plan.arena_bytes) {
    *arena = {};  // Free the old one first.
    *arena = {Allocate(plan.arena_bytes), plan.arena_bytes};
  }
  RunPlan(plan, inputs, outputs, arena->memory.get(), observer);
}

std::vector<const Tensor*> Addresses(const std::vector<Tensor>& tensors) {
  std::vector<const Tensor*> addresses;
  addresses.reserve(tensors.size());
  for (const Tensor& tensor : tensors) addresses.push_back(&tensor);
  return addresses;
}

}  // namespace oarlock::internal
