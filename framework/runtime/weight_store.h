#ifndef OARLOCK_FRAMEWORK_RUNTIME_WEIGHT_STORE_H_
#define OARLOCK_FRAMEWORK_RUNTIME_WEIGHT_STORE_H_

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal {

// Tensors derived from constants, shared between plans. Plans own them, so the store never outgrows
// the plan cache.
class WeightStore final : public DerivedConstants {
 public:
  // The constant under `key`. `make` runs, outside the lock, if no plan holds one.
  std::shared_ptr<const Tensor> Get(const DerivedKey& key, FunctionRef<Tensor()> make) override;

 private:
  struct Hash {
    size_t operator()(const DerivedKey& key) const;
  };

  std::mutex mutex_;
  std::unordered_map<DerivedKey, std::weak_ptr<const Tensor>, Hash> entries_;
  size_t sweep_at_ = 0;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_WEIGHT_STORE_H_
