#include "oarlock/framework/runtime/plan_cache.h"

#include <absl/hash/hash.h>

namespace oarlock::internal {

size_t PlanCache::Hash::operator()(const PlanKey& key) const {
  return absl::HashOf(key.op, key.inputs, key.answers);
}

std::shared_ptr<const Plan> PlanCache::Find(int stage, const PlanKey& key) {
  const std::scoped_lock lock(mutex_);
  auto& [entries, index] = stages_[stage];
  const auto found = index.find(key);
  if (found == index.end()) return nullptr;
  entries.splice(entries.begin(), entries, found->second);
  return found->second->second;
}

void PlanCache::Keep(int stage, PlanKey key, std::shared_ptr<const Plan> plan) {
  Entries evicted;  // It is declared first so that it is destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  auto& [entries, index] = stages_[stage];
  if (index.contains(key)) return;
  entries.emplace_front(std::move(key), std::move(plan));
  index.emplace(entries.front().first, entries.begin());
  if (entries.size() > capacity_) {
    index.erase(entries.back().first);
    evicted.splice(evicted.end(), entries, std::prev(entries.end()));
  }
}

}  // namespace oarlock::internal
