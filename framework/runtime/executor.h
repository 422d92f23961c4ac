#ifndef OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_
#define OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "oarlock/framework/runtime/plan_cache.h"
#include "oarlock/framework/runtime/planner.h"

namespace oarlock::internal {

// What a Session and an Eager have in common: a bounded cache of plans, the weights that those
// share, and an arena for each concurrent run.
class Executor {
 public:
  Executor(std::shared_ptr<const Registry> registry, const Options& options, int default_capacity);

  const Registry& registry() const { return *registry_; }
  const Options& options() const { return options_; }

  const std::shared_ptr<const Registry>& shared_registry() const { return registry_; }

  // The stage's plan under `key`, from `build` if there is none.
  std::shared_ptr<const Plan> PlanFor(int stage, const std::string& key,
                                      FunctionRef<std::shared_ptr<Plan>(const Planning&)> build);

  // `outputs` is as for RunPlan.
  void Run(const Plan& plan, std::span<const Tensor* const> inputs, std::vector<Tensor>& outputs,
           const StepObserver* observer = nullptr);

 private:
  struct Arena {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;
  };

  std::shared_ptr<const Registry> registry_;
  Options options_;
  WeightStore weights_;
  Pool<Arena> arenas_;
  PlanCache plans_;
};

// Appends each input's part of a plan's key.
void AppendInputKeys(std::string& key, std::span<const Tensor* const> inputs);

std::vector<const Tensor*> Addresses(const std::vector<Tensor>& tensors);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_
