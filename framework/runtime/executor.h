// The executor is the only code that calls a kernel. Sessions, eager calls, constant folding and
// fallbacks all compile a plan and run it here.

#ifndef OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_
#define OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_

#include <functional>
#include <span>
#include <vector>

#include "oarlock/framework/runtime/plan.h"

namespace oarlock::internal {

// Runs the plan's steps. It allocates each of `outputs` that is missing or not defined. The others
// must have the dims and the layouts that the plan gives them. `arena` is as large as the plan's
// layout says, or is null to have it allocated. `cancelled` is asked between steps.
void Execute(const Plan& plan, std::span<const Tensor* const> inputs, std::vector<Tensor>& outputs,
             std::byte* arena = nullptr, const StepObserver* observer = nullptr,
             const std::function<bool()>& cancelled = {});

// Throws kCancelled if the function is set, and returns true.
void StopIfCancelled(const std::function<bool()>& cancelled);

std::vector<const Tensor*> Addresses(const std::vector<Tensor>& tensors);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_EXECUTOR_H_
