#ifndef OARLOCK_KERNELS_NATIVE_POST_OPS_H_
#define OARLOCK_KERNELS_NATIVE_POST_OPS_H_

#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/ops/fused.h"
#include "oarlock/kernels/native/simd.h"
#include "oarlock/layout/loops.h"

namespace oarlock::internal::native {

// Post-ops on a dense float tensor, a piece at a time, so that all but the first find it in L1.
class PostOpChain {
 public:
  // Asks `prepared` for the operands, which are the last inputs, in the result's axis order.
  PostOpChain(const std::vector<PostOp>& post_ops, const TensorDesc& result,
              const PrepareContext& p, Prepared& prepared);

  // Changes the elements at offsets [begin, end) of `result`.
  void Apply(const ExecutionContext& c, void* result, int64_t begin, int64_t end) const;

 private:
  struct Step {
    Unary unary;
    BinaryLoop binary = nullptr;
    int input = 0;
    bool reversed = false;
    std::vector<Loop> loops;  // Over the result and the operand.
    QuantizeLoop dequantize = nullptr;
    Quantization quantization;
  };

  void ApplyBinary(const Step& step, const std::byte* operand, std::byte* result, int64_t begin,
                   int64_t end) const;

  std::vector<Step> steps_;
  UnaryLoop unary_;
  int64_t size_;
};

}  // namespace oarlock::internal::native

#endif  // OARLOCK_KERNELS_NATIVE_POST_OPS_H_
