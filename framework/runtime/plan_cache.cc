#include "oarlock/framework/runtime/plan_cache.h"

#include <absl/hash/hash.h>
#include <algorithm>

namespace oarlock::internal {

size_t PlanCache::Hash::operator()(const PlanKey& key) const {
  return absl::HashOf(key.op, key.inputs, key.answers);
}

std::shared_ptr<const Plan> PlanCache::Find(StageId stage, const PlanKey& key) {
  const std::scoped_lock lock(mutex_);
  auto& [entries, index] = stages_[stage];
  const auto found = index.find(key);
  if (found == index.end()) return nullptr;
  entries.splice(entries.begin(), entries, found->second);
  return found->second->second;
}

std::vector<std::shared_ptr<const Plan>> PlanCache::FindRelated(StageId stage, const PlanKey& key) {
  // Trying one costs up to a tenth of a compilation.
  constexpr size_t kMostTried = 8;
  std::vector<std::shared_ptr<const Plan>> related;
  const std::scoped_lock lock(mutex_);
  for (const auto& [other, plan] : stages_[stage].entries) {
    const auto is_known = [&](const auto& found) { return found->executable == plan->executable; };
    if (std::ranges::any_of(related, is_known) || other.outputs != key.outputs) continue;
    related.push_back(plan);
    if (related.size() == kMostTried) break;
  }
  return related;
}

void PlanCache::Keep(StageId stage, PlanKey key, std::shared_ptr<const Plan> plan) {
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

void PlanCache::Forget(uint64_t constant_id) {
  Entries dropped;
  const std::scoped_lock lock(mutex_);
  for (auto& [stage, plans] : stages_) {
    for (auto next = plans.entries.begin(); next != plans.entries.end();) {
      const auto entry = next++;
      if (std::ranges::count(entry->first.inputs, constant_id, &TensorKey::constant_id) == 0)
        continue;
      plans.index.erase(entry->first);
      dropped.splice(dropped.end(), plans.entries, entry);
    }
  }
}

}  // namespace oarlock::internal
