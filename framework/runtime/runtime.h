#ifndef OARLOCK_FRAMEWORK_RUNTIME_RUNTIME_H_
#define OARLOCK_FRAMEWORK_RUNTIME_RUNTIME_H_

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "oarlock/framework/runtime/compile.h"
#include "oarlock/framework/runtime/plan_cache.h"
#include "oarlock/framework/runtime/weight_store.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal {

// Checks the options, fixes the process's ISA cap, and fills in the number of threads.
Options ValidatedOptions(const Registry& registry, Options options);

// The state that a Session or an Eager keeps between calls: a bounded cache of plans, the weights
// that those share, and an arena for each concurrent run.
class Runtime {
 public:
  Runtime(std::shared_ptr<const Registry> registry, const Options& options, int default_capacity,
          std::shared_ptr<WeightStore> weights = std::make_shared<WeightStore>());

  // Returns the runtime for a call that starts now. That is this one, unless Options::onednn_switch
  // says otherwise than `use_onednn`.
  Runtime& Current() {
    return switched_ != nullptr && onednn_switch_() != options_.use_onednn ? *switched_ : *this;
  }
  // Drops the plans that were made for a constant, and so its packed copies.
  void Forget(const Tensor& constant);

  const std::shared_ptr<const Registry>& registry() const { return registry_; }
  CompileContext context() { return {*registry_, options_, *weights_, folding_plans_}; }
  PlanCache& plans() { return plans_; }
  ThreadScope UseThreads() const { return ThreadScope(options_); }

  // Returns the body of a loop, ready to be run in stages.
  const StagedProgram& Body(const std::shared_ptr<const Program>& body);

  // Executes the plan on the options' threads, in an arena that is kept for later runs.
  void Run(const Plan& plan, std::span<const Tensor* const> inputs, std::vector<Tensor>& outputs,
           const StepObserver* observer = nullptr, const std::function<bool()>& cancelled = {});

 private:
  struct Arena {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;
  };

  std::shared_ptr<const Registry> registry_;
  Options options_;
  std::function<bool()> onednn_switch_;
  std::unique_ptr<Runtime> switched_;  // It has the other value of `use_onednn`.
  std::shared_ptr<WeightStore> weights_;
  ObjectPool<Arena> arenas_;
  std::mutex bodies_mutex_;
  std::map<std::shared_ptr<const Program>, StagedProgram> bodies_;
  PlanCache folding_plans_{/*capacity=*/512};
  PlanCache plans_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_RUNTIME_H_
