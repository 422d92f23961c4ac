#include "oarlock/framework/runtime/weight_store.h"

#include <array>

namespace oarlock::internal {

std::shared_ptr<const Tensor> WeightStore::Get(const std::string& key, FunctionRef<Tensor()> make) {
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

void AppendTensorKey(std::string& key, const Tensor& tensor) {
  // One append, since every eager call pays for this.
  std::array<int64_t, 2 * kMaxRank + 2> words;
  const Block block = tensor.layout().block();
  words[0] = tensor.dims().size() | static_cast<int>(tensor.dtype()) << 4 | (block.axis + 1) << 12 |
             block.size << 16;
  words[1] = static_cast<int64_t>(TensorAccess::ConstantId(tensor));
  size_t count = 2;
  for (int axis = 0; axis < tensor.dims().size(); ++axis) {
    words[count++] = tensor.dims()[axis];
    words[count++] = tensor.layout().strides()[axis];
  }
  key.append(reinterpret_cast<const char*>(words.data()), count * sizeof(int64_t));
}

}  // namespace oarlock::internal
