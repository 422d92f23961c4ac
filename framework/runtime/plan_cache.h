#ifndef OARLOCK_FRAMEWORK_RUNTIME_PLAN_CACHE_H_
#define OARLOCK_FRAMEWORK_RUNTIME_PLAN_CACHE_H_

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "oarlock/framework/runtime/output_policy.h"
#include "oarlock/framework/runtime/plan.h"

namespace oarlock::internal {

// A Signature as a value that can be stored and compared, with the op of an eager call.
struct PlanKey {
  OpKey op;
  std::vector<TensorKey> inputs;
  std::vector<std::pair<int, TensorKey>> answers;
  OutputPolicy outputs;
  size_t calls = 0;  // The last inputs are the results of so many calls.

  bool operator==(const PlanKey&) const = default;
};

// Keeps the plans that were used last. Each stage of a program has the whole capacity. Otherwise
// one run of many stages would push out its own first plans, and their packed weights with them.
class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  // A stage is named by its program, which may be a loop's body, and by its first node.
  using StageId = std::pair<const void*, int>;

  // Returns null if there is no such plan.
  std::shared_ptr<const Plan> Find(StageId stage, const PlanKey& key);
  // Returns plans whose executables might fit this key too: the latest of each, the latest first.
  std::vector<std::shared_ptr<const Plan>> FindRelated(StageId stage, const PlanKey& key);
  void Keep(StageId stage, PlanKey key, std::shared_ptr<const Plan> plan);
  // Drops the plans that have this constant among their inputs.
  void Forget(uint64_t constant_id);

 private:
  struct Hash {
    size_t operator()(const PlanKey& key) const;
  };
  using Entries = std::list<std::pair<PlanKey, std::shared_ptr<const Plan>>>;
  struct StagePlans {
    Entries entries;  // The most recently used comes first.
    std::unordered_map<std::reference_wrapper<const PlanKey>, Entries::iterator, Hash,
                       std::equal_to<PlanKey>>
        index;
  };

  size_t capacity_;
  std::mutex mutex_;
  std::map<StageId, StagePlans> stages_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_PLAN_CACHE_H_
