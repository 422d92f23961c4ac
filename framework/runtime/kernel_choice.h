#ifndef OARLOCK_FRAMEWORK_RUNTIME_KERNEL_CHOICE_H_
#define OARLOCK_FRAMEWORK_RUNTIME_KERNEL_CHOICE_H_

#include <string>
#include <vector>

#include "oarlock/framework/graph/shape_program.h"
#include "oarlock/framework/runtime/prepared_kernel.h"

namespace oarlock::internal {

// A Problem in terms of a shape program's variables, with the kernels that may be asked.
struct KernelRequest {
  Variable<KeyedOp> op;
  std::vector<Variable<TensorDesc>> inputs;
  std::vector<Variable<Tensor>> constants;  // Each input has an entry, which is set for a constant.
  std::vector<Variable<TensorType>> outputs;
  std::vector<int> expendable;
  bool needs_exact = false;
  OpenDims open_dims = OpenDims::kNone;
  Candidates candidates;
};

Problem ProblemOf(const KernelRequest& request, const Binding& binding);

// The kernel for a request, and the forms in which it wants its inputs and gives its outputs.
struct KernelChoice {
  Variable<PreparedKernel> kernel;
  std::vector<Variable<TensorDesc>> inputs;
  std::vector<Variable<TensorDesc>> outputs;
};

// Prepares a kernel, and adds the rule that does so again when the request's variables change. All
// candidates are then asked anew, so a new shape gets the kernel that a new session would choose.
// `name` is for the message of an error.
KernelChoice ChooseKernel(const KernelRequest& request, const std::string& name,
                          ShapeRecorder& shapes, const CompileContext& context);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_KERNEL_CHOICE_H_
