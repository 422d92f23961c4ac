#ifndef OARLOCK_KERNELS_COMMON_POST_OPS_H_
#define OARLOCK_KERNELS_COMMON_POST_OPS_H_

#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/kernels/common/broadcast.h"

namespace oarlock::internal::kernels {

// Post-ops on a dense float tensor, a piece at a time, so that all but the first find it in L1.
class PostOpChain {
 public:
  // Asks `prepared` for the post-ops' operands, in the result's axis order.
  PostOpChain(std::span<const BoundPostOp> post_ops, const TensorDesc& result,
              const PrepareContext& p, Prepared& prepared);

  // Reads the elements at offsets [begin, end) of `source`, and writes them from `target` on.
  void Apply(const ExecutionContext& c, const void* source, int64_t begin, int64_t end,
             void* target) const;
  void Apply(const ExecutionContext& c, void* result, int64_t begin, int64_t end) const {
    Apply(c, result, begin, end, static_cast<std::byte*>(result) + begin * size_);
  }

 private:
  struct Step {
    Unary unary;
    Binary binary;
    int input = -1;
    bool reversed = false;
    std::vector<Loop> loops;  // Over the result and the step's two operands.
    QuantizeLoop dequantize = nullptr;
    Quantization quantization;
  };

  // Both `from` and `to` point at the element `begin`.
  void ApplyBinary(const Step& step, const std::byte* operand, const std::byte* from, std::byte* to,
                   int64_t begin, int64_t end) const;

  std::vector<Step> steps_;
  UnaryLoop unary_;
  int64_t size_;
};

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_POST_OPS_H_
