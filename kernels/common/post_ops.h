// Applies a list of elementwise post-ops to a tensor, for the fused kernels of every backend.

#ifndef OARLOCK_KERNELS_COMMON_POST_OPS_H_
#define OARLOCK_KERNELS_COMMON_POST_OPS_H_

#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/kernels/common/broadcast.h"

namespace oarlock::internal::kernels {

// These are the first two inputs of every convolution and matmul, fused or not.
inline constexpr int kData = FusedOperands::kData;
inline constexpr int kWeights = FusedOperands::kWeights;
// Applies post-ops to a dense float tensor. It works on one small piece at a time, so that every op
// after the first finds its input in the L1 cache.
class PostOpChain {
 public:
  // Asks `prepared` for the post-ops' operands, in the result's axis order.
  PostOpChain(std::span<const BoundPostOp> post_ops, const TensorDesc& result,
              const PrepareContext& p, Prepared& prepared);

  // Reads the elements at offsets [begin, end) of `source`, and writes the results to `target`,
  // which points at the place for element `begin`.
  void Apply(const ExecutionContext& c, const void* source, int64_t begin, int64_t end,
             void* target) const {
    Run(c, static_cast<const std::byte*>(source) + begin * size_, begin, end, target);
  }
  // Works in place on a copy of `count` elements, which start at offset `begin` in the result.
  void ApplyToPiece(const ExecutionContext& c, void* piece, int64_t begin, int64_t count) const {
    Run(c, piece, begin, begin + count, piece);
  }
  // Works in place on the elements [begin, end) of `result`.
  void Apply(const ExecutionContext& c, void* result, int64_t begin, int64_t end) const {
    Apply(c, result, begin, end, static_cast<std::byte*>(result) + begin * size_);
  }

 private:
  // A step is a binary op with its operand in `input`, or an activation if `input` is -1.
  struct Step {
    Unary unary;
    Binary binary;
    int input = -1;
    bool reversed = false;
    // The operands of these loops are the result and the op's left and right sides.
    std::vector<Loop> loops;
    // This is set if the operand has 8 bits and must be dequantized first.
    QuantizeLoop dequantize = nullptr;
    Quantization quantization;
  };

  // In these two, the source and the target point at the element `begin`.
  void Run(const ExecutionContext& c, const void* source, int64_t begin, int64_t end,
           void* target) const;
  void ApplyBinary(const Step& step, const std::byte* operand, const std::byte* from, std::byte* to,
                   int64_t begin, int64_t end) const;

  std::vector<Step> steps_;
  UnaryLoop unary_;
  int64_t size_;
};

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_POST_OPS_H_
