#ifndef OARLOCK_FRAMEWORK_RUNTIME_CONSTANT_FOLDER_H_
#define OARLOCK_FRAMEWORK_RUNTIME_CONSTANT_FOLDER_H_

#include <memory>
#include <vector>

#include "oarlock/framework/runtime/planner.h"

namespace oarlock::internal {

// Computes the outputs of an op on constants, or returns none to leave it to each run. A large
// result comes from the weight store and is added to `held`. So the plans of other shapes get the
// same tensor, and then share its packed forms.
std::vector<Tensor> FoldConstant(const Op& op, const std::vector<Tensor>& inputs,
                                 const std::vector<TensorType>& outputs,
                                 const CompileContext& context,
                                 std::vector<std::shared_ptr<const Tensor>>& held);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_CONSTANT_FOLDER_H_
