// The executor is the only code that calls a kernel. Sessions, eager calls, constant folding and
// fallbacks all compile a plan and run it here.

#ifndef OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_
#define OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_

#include <span>
#include <vector>

#include "oarlock/framework/runtime/plan.h"

namespace oarlock::internal {

// Runs the plan's steps. If `outputs` is empty, it allocates them. Otherwise the plan was compiled
// for those tensors, and fills them. `arena` has the plan's arena_bytes, or is null to have it
// allocated.
void Execute(const Plan& plan, std::span<const Tensor* const> inputs, std::vector<Tensor>& outputs,
             std::byte* arena = nullptr, const StepObserver* observer = nullptr);

std::vector<const Tensor*> Addresses(const std::vector<Tensor>& tensors);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_
