#ifndef OARLOCK_FRAMEWORK_RUNTIME_PLAN_CACHE_H_
#define OARLOCK_FRAMEWORK_RUNTIME_PLAN_CACHE_H_

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "oarlock/framework/runtime/plan.h"

namespace oarlock::internal {

// Keeps the plans that were used last. Each stage of a program has the whole capacity, or else one
// run of many stages would push out its own first plans, and their packed weights with them.
class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  // Null if there is none.
  std::shared_ptr<const Plan> Find(int stage, std::string_view key);
  void Keep(int stage, std::string key, std::shared_ptr<const Plan> plan);

 private:
  using Entries = std::list<std::pair<std::string, std::shared_ptr<const Plan>>>;
  struct Shelf {
    Entries entries;  // The most recently used first.
    std::unordered_map<std::string_view, Entries::iterator> index;
  };

  size_t capacity_;
  std::mutex mutex_;
  std::map<int, Shelf> shelves_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_PLAN_CACHE_H_
