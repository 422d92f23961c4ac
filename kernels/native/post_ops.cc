#include "oarlock/kernels/native/post_ops.h"

#include <algorithm>
#include <array>

namespace oarlock::internal::native {
namespace {

constexpr int64_t kPiece = 2048;

}  // namespace

PostOpChain::PostOpChain(const std::vector<PostOp>& post_ops, const TensorDesc& result,
                         const PrepareContext& p, Prepared& prepared)
    : unary_(SimdUnary(result.dtype)), size_(SizeOf(result.dtype)) {
  int input = FirstOperand(post_ops, p.num_inputs());
  for (const PostOp& post : post_ops) {
    if (const std::optional<Unary> function = UnaryOf(post.op)) {
      steps_.push_back({.unary = *function});
      continue;
    }
    const TensorDesc& operand = p.input(input);
    const std::array<Geometry, 2> both = {result,
                                          Geometry{operand.dims, DenseLike(result, operand.dims)}};
    prepared.Want(input, both[1].layout);
    steps_.push_back(
        {.binary = BinaryLoopFor(*BinaryOf(post.op), result.dtype),
         .input = input++,
         .reversed = post.reversed,
         .loops = CompactLoops(both),
         .dequantize = post.operand ? SimdQuantize(operand.dtype, DType::kF32) : nullptr,
         .quantization = post.operand.value_or(Quantization())});
  }
}

void PostOpChain::ApplyBinary(const Step& step, const std::byte* operand, std::byte* result,
                              int64_t begin, int64_t end) const {
  const auto combine = [&](std::byte* y, const void* other, int64_t other_step, int64_t count) {
    step.reversed ? step.binary(other, other_step, y, 1, y, count)
                  : step.binary(y, 1, other, other_step, y, count);
  };
  if (step.dequantize != nullptr) {
    std::array<float, kPiece> real;
    step.dequantize(operand + begin, real.data(), end - begin, step.quantization.scale,
                    step.quantization.zero_point);
    return combine(result + begin * size_, real.data(), 1, end - begin);
  }
  ForEachRun(step.loops, begin, end, [&](const Offsets& at, int64_t count) {
    combine(result + at[0] * size_, operand + at[1] * size_, step.loops.back().strides[1], count);
  });
}

void PostOpChain::Apply(const ExecutionContext& c, void* result, int64_t begin, int64_t end) const {
  auto* y = static_cast<std::byte*>(result);
  for (; begin < end; begin += kPiece) {
    const int64_t stop = std::min(end, begin + kPiece);
    for (const Step& step : steps_) {
      if (step.binary != nullptr) {
        ApplyBinary(step, c.input(step.input).raw(), y, begin, stop);
      } else {
        unary_(step.unary, y + begin * size_, y + begin * size_, stop - begin);
      }
    }
  }
}

}  // namespace oarlock::internal::native
