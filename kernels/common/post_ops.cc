// Implements PostOpChain.

#include "oarlock/kernels/common/post_ops.h"

#include <algorithm>
#include <array>

namespace oarlock::internal::kernels {
namespace {

// A piece has this many elements, which fit the L1 cache together with an operand's.
constexpr int64_t kPiece = 2048;

}  // namespace

PostOpChain::PostOpChain(std::span<const BoundPostOp> post_ops, const TensorDesc& result,
                         const PrepareContext& p, Prepared& prepared)
    : unary_(SimdUnary(result.dtype)), size_(SizeOf(result.dtype)) {
  for (const BoundPostOp& post : post_ops) {
    if (const std::optional<Unary> function = UnaryOf(post.op)) {
      steps_.push_back({.unary = *function});
      continue;
    }
    const TensorDesc& operand = p.input(*post.input);
    const Geometry placed{operand.dims, DenseLike(result, operand.dims)};
    prepared.Want(*post.input, placed.layout);
    std::array<Geometry, 3> all = {result, result, placed};
    if (post.reversed) std::swap(all[1], all[2]);
    steps_.push_back(
        {.binary = BinaryFor(*BinaryOf(post.op), result.dtype),
         .input = *post.input,
         .reversed = post.reversed,
         .loops = CompactLoops(all),
         .dequantize = post.operand ? SimdQuantize(operand.dtype, DType::kF32) : nullptr,
         .quantization = post.operand.value_or(Quantization())});
  }
}

void PostOpChain::ApplyBinary(const Step& step, const std::byte* operand, const std::byte* from,
                              std::byte* to, int64_t begin, int64_t end) const {
  std::array<float, kPiece> real;
  Binary::Source other{operand};
  if (step.dequantize != nullptr) {
    step.dequantize(operand + begin, real.data(), end - begin, step.quantization.scale,
                    step.quantization.zero_point);
    other = {reinterpret_cast<const std::byte*>(real.data()), begin};
  }
  const Binary::Source running{from, begin};
  step.binary(step.loops, begin, end, step.reversed ? other : running,
              step.reversed ? running : other, to);
}

void PostOpChain::Run(const ExecutionContext& c, const void* source, int64_t begin, int64_t end,
                      void* target) const {
  auto* to = static_cast<std::byte*>(target);
  const auto* piece = static_cast<const std::byte*>(source);
  for (int64_t count = 0; begin < end;
       begin += count, piece += count * size_, to += count * size_) {
    count = std::min(end - begin, kPiece);
    const std::byte* from = piece;
    for (const Step& step : steps_) {
      if (step.input >= 0) {
        ApplyBinary(step, c.input(step.input).raw(), from, to, begin, begin + count);
      } else {
        unary_(step.unary, from, to, count);
      }
      from = to;
    }
  }
}

}  // namespace oarlock::internal::kernels
