#ifndef OARLOCK_FRAMEWORK_RUNTIME_CONSTANT_FOLDER_H_
#define OARLOCK_FRAMEWORK_RUNTIME_CONSTANT_FOLDER_H_

#include <memory>
#include <utility>
#include <vector>

#include "oarlock/framework/runtime/planner.h"

namespace oarlock::internal {

// Computes ops on constants while one plan is built, with oneDNN off. Results come from the weight
// store, so plans for other shapes get the same tensors, and then the same packed weights.
class ConstantFolder {
 public:
  explicit ConstantFolder(const Planning& planning);

  // Empty if the pass is off. It refers to this object.
  Evaluator evaluator();
  // What the plan must hold to keep the results in the store.
  std::vector<std::shared_ptr<const Tensor>> Release() { return std::move(held_); }

 private:
  Tensor Evaluate(const Op& op, const std::vector<Tensor>& inputs, const TensorType& output);

  const Planning& planning_;
  Options options_;
  std::vector<std::shared_ptr<const Tensor>> held_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_CONSTANT_FOLDER_H_
