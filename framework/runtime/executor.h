#ifndef OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_
#define OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "oarlock/framework/runtime/planner.h"

namespace oarlock::internal {

// What a Session and an Eager have in common: a bounded cache of plans, the weights that those
// share, and an arena for each concurrent run.
class Executor {
 public:
  Executor(std::shared_ptr<const Registry> registry, const Options& options, int default_capacity);

  const Registry& registry() const { return *registry_; }
  const Options& options() const { return options_; }

  // The plan under `key` and the inputs' descriptions, from `build` if there is none.
  std::shared_ptr<const Plan> PlanFor(std::string& key, std::span<const Tensor* const> inputs,
                                      FunctionRef<std::shared_ptr<Plan>(const Planning&)> build);

  // `outputs` is as for RunPlan.
  void Run(const Plan& plan, std::span<const Tensor* const> inputs, std::vector<Tensor>& outputs,
           const StepObserver* observer = nullptr);

 private:
  struct Arena {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;
  };
  using Entries = std::list<std::pair<std::string, std::shared_ptr<const Plan>>>;

  std::shared_ptr<const Plan> Find(std::string_view key);
  void Keep(std::string key, std::shared_ptr<const Plan> plan);

  std::shared_ptr<const Registry> registry_;
  Options options_;
  size_t capacity_;
  WeightStore weights_;
  Pool<Arena> arenas_;

  std::mutex mutex_;
  Entries entries_;  // The most recently used first.
  std::unordered_map<std::string_view, Entries::iterator> index_;
};

std::vector<const Tensor*> Addresses(const std::vector<Tensor>& tensors);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_
