#ifndef OARLOCK_FRAMEWORK_RUNTIME_WEIGHT_STORE_H_
#define OARLOCK_FRAMEWORK_RUNTIME_WEIGHT_STORE_H_

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal {

// Lets plans share the tensors that are derived from constants, such as packed weights. The plans
// own them and the store only points at them, so it never outgrows the plan cache.
class WeightStore final : public DerivedConstants {
 public:
  // `make` runs outside the lock. If two threads race, both make the tensor and the first is kept.
  std::shared_ptr<const Tensor> Get(const DerivedKey& key, FunctionRef<Tensor()> make) override;

 private:
  struct Hash {
    size_t operator()(const DerivedKey& key) const;
  };

  std::mutex mutex_;
  std::unordered_map<DerivedKey, std::weak_ptr<const Tensor>, Hash> entries_;
  // Entries whose tensors are gone are removed when the map reaches this size.
  size_t sweep_at_ = 0;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_WEIGHT_STORE_H_
