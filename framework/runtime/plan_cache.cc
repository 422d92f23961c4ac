#include "oarlock/framework/runtime/plan_cache.h"

namespace oarlock::internal {

std::shared_ptr<const Plan> PlanCache::Find(int stage, std::string_view key) {
  const std::scoped_lock lock(mutex_);
  auto& [entries, index] = shelves_[stage];
  const auto found = index.find(key);
  if (found == index.end()) return nullptr;
  entries.splice(entries.begin(), entries, found->second);
  return found->second->second;
}

void PlanCache::Keep(int stage, std::string key, std::shared_ptr<const Plan> plan) {
  Entries evicted;  // Destroyed after the lock is gone.
  const std::scoped_lock lock(mutex_);
  auto& [entries, index] = shelves_[stage];
  if (index.contains(key)) return;
  entries.emplace_front(std::move(key), std::move(plan));
  index.emplace(entries.front().first, entries.begin());
  if (entries.size() > capacity_) {
    index.erase(entries.back().first);
    evicted.splice(evicted.end(), entries, std::prev(entries.end()));
  }
}

}  // namespace oarlock::internal
