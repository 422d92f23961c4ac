#ifndef OARLOCK_FRAMEWORK_RUNTIME_LOOP_RUNNER_H_
#define OARLOCK_FRAMEWORK_RUNTIME_LOOP_RUNNER_H_

#include <functional>
#include <string>
#include <vector>

#include "oarlock/framework/graph/loop.h"
#include "oarlock/framework/runtime/runtime.h"

namespace oarlock::internal {

// Runs a loop, and returns its outputs, none of which is constant. The body's plans and packed
// weights are kept by `runtime`. It asks `cancelled` before each iteration.
std::vector<Tensor> RunLoop(const LoopOp& op, const std::string& name, std::vector<Tensor> operands,
                            Runtime& runtime, const std::function<bool()>& cancelled);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_LOOP_RUNNER_H_
