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
  Runtime(std::shared_ptr<const Registry> registry, const Options& options, int default_capacity);

  const std::shared_ptr<const Registry>& registry() const { return registry_; }
  CompileContext context() { return {*registry_, options_, weights_, folding_plans_}; }
  PlanCache& plans() { return plans_; }
  ThreadScope UseThreads() const {
    return ThreadScope(options_.threads, options_.thread_pool.get());
  }

  // Returns the body of a loop, ready to be run in stages.
  const StagedProgram& Body(const std::shared_ptr<const Program>& body);

  // Executes the plan on the options' threads, in an arena that is kept for later runs.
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
  ObjectPool<Arena> arenas_;
  std::mutex bodies_mutex_;
  std::map<std::shared_ptr<const Program>, StagedProgram> bodies_;
  PlanCache folding_plans_{/*capacity=*/512};
  PlanCache plans_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_RUNTIME_H_
