#ifndef OARLOCK_FRAMEWORK_CORE_STANDALONE_KERNEL_H_
#define OARLOCK_FRAMEWORK_CORE_STANDALONE_KERNEL_H_

#include <vector>

#include "oarlock/framework/core/kernel.h"

namespace oarlock::internal {

// A prepared kernel that runs outside a plan, on tensors in any layout. It does for each call what
// a plan does once: it reorders and packs the operands, and allocates scratch memory.
class StandaloneKernel {
 public:
  // `constants` has a tensor for each input, which is defined if the input never changes. Those are
  // packed here, once, or taken from `derived`.
  StandaloneKernel(Op op, Contract contract, std::vector<Tensor> constants,
                   DerivedConstants* derived = nullptr);

  // Gives the outputs in the kernel's own layouts. A view shares its input's memory.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs,
                          const std::vector<TensorType>& outputs) const;

  // Writes to `outputs`, each of which may start where an input starts.
  void RunInto(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs) const;

 private:
  Tensor AsWanted(int i, const Tensor& input) const;
  KernelFrame FrameFor(const std::vector<Tensor>& inputs) const;
  void Execute(KernelFrame& frame) const;

  Op op_;
  Contract contract_;
  std::vector<Tensor> constants_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_CORE_STANDALONE_KERNEL_H_
