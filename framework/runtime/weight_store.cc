#include "oarlock/framework/runtime/weight_store.h"

#include <absl/hash/hash.h>

namespace oarlock::internal {

size_t WeightStore::Hash::operator()(const DerivedKey& key) const { return absl::HashOf(key); }

std::shared_ptr<const Tensor> WeightStore::Get(const DerivedKey& key, FunctionRef<Tensor()> make) {
  {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(key);
    if (found != entries_.end()) {
      if (auto held = found->second.lock()) return held;
    }
  }
  auto made = std::make_shared<const Tensor>(make().AsConstant());

  const std::scoped_lock lock(mutex_);
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 64;
  }
  std::weak_ptr<const Tensor>& entry = entries_[key];
  if (auto raced = entry.lock()) return raced;
  entry = made;
  return made;
}

}  // namespace oarlock::internal
