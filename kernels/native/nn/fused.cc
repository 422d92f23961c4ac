// The kernels for fused convolutions and matmuls. They run the plain product, and then apply all
// the post-ops in one pass. The int8 ops are computed in f32, which works on any CPU.

#include <algorithm>

#include "oarlock/framework/passes/fusion.h"
#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/nn/products.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// Turns the integer sums y[begin, end) into real values, and adds the bias.
void Rescale(const Epilogue& epilogue, const AxisSplit& split, const float* bias, float* y,
             int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    const int64_t channel = i / split.inner % split.length;
    y[i] *= epilogue.input.scale *
            epilogue.weight_scales[epilogue.weight_scales.size() > 1 ? channel : 0];
    if (bias != nullptr) y[i] += bias[channel];
  }
}

template <class Base>
Prepared PrepareFused(const Fused<Base>& op, PrepareContext& p) {
  const FusedOperands operands = OperandsOf(op.epilogue.post_ops, p.num_inputs());
  const PlainProduct product = PlainProductOf(op.base, p.output(0).dtype, p);
  Prepared prepared(p);
  const PostOpChain chain(operands.post_ops, {p.output(0), Layout::RowMajor(p.output(0).dims)}, p,
                          prepared);
  return prepared.Want(kWeights, product.weights)
      .Scratch(product.scratch_bytes)
      .Run([=, bias = operands.bias](ExecutionContext& c) {
        product.run({c.input(kData), c.input(kWeights), bias ? &c.input(*bias) : nullptr,
                     c.output(0), c.scratch()});
        ParallelFor(c.output(0).size(), GrainFor(2), [&](int64_t begin, int64_t end) {
          chain.Apply(c, c.output(0).mutable_raw(), begin, end);
        });
      });
}

// Copies 8-bit integers to `memory` as whole numbers in f32, whose sums are exact below 2^24.
Tensor Widen(const Tensor& integers, int zero_point, std::byte* memory) {
  SimdQuantize(integers.dtype(), DType::kF32)(integers.raw(), memory, integers.size(), 1,
                                              zero_point);
  return Tensor::Borrow(memory, DType::kF32, integers.dims(), integers.layout());
}

template <class Base>
Prepared PrepareInt8(const Int8<Base>& op, PrepareContext& p) {
  const FusedOperands operands = OperandsOf(op.epilogue.post_ops, p.num_inputs());
  const PlainProduct product = PlainProductOf(op.base, DType::kF32, p);
  const TensorDesc result({DType::kF32, p.output(0).dims}, Layout::RowMajor(p.output(0).dims));
  const AxisSplit split = SplitAround(result, std::is_same_v<Base, Matmul> ? result.rank() - 1 : 1);
  // The product's own scratch memory is followed by x, the weights and the result, all in f32.
  const auto bytes = [](const Dims& dims) { return AlignUp(NumElements(dims) * sizeof(float)); };
  const int64_t x_at = AlignUp(product.scratch_bytes);
  const int64_t weights_at = x_at + bytes(p.input(kData).dims);
  const int64_t y_at = weights_at + bytes(p.input(kWeights).dims);

  Prepared prepared(p);
  const PostOpChain chain(operands.post_ops, result, p, prepared);
  return prepared.Want(kWeights, product.weights)
      .Scratch(y_at + bytes(result.dims))
      .Run([=, bias = operands.bias, epilogue = op.epilogue](ExecutionContext& c) {
        Tensor sums = Tensor::Borrow(c.scratch() + y_at, DType::kF32, result.dims);
        product.run({Widen(c.input(kData), epilogue.input.zero_point, c.scratch() + x_at),
                     Widen(c.input(kWeights), 0, c.scratch() + weights_at), nullptr, sums,
                     c.scratch()});
        auto* y = sums.mutable_raw<float>();
        ParallelFor(sums.size(), GrainFor(2), [&](int64_t begin, int64_t end) {
          Rescale(epilogue, split, bias ? c.input(*bias).raw<float>() : nullptr, y, begin, end);
          chain.Apply(c, y, begin, end);
          if (epilogue.output_dtype == DType::kF32) {
            std::copy(y + begin, y + end, c.output(0).mutable_raw<float>() + begin);
          } else {
            SimdQuantize(DType::kF32, epilogue.output_dtype)(
                y + begin, c.output(0).mutable_raw() + begin, end - begin, epilogue.output.scale,
                epilogue.output.zero_point);
          }
        });
      });
}

}  // namespace

void RegisterFused(Registry& registry) {
  FusibleOps::ForEach([&]<class Base>() {
    AddKernel<Fused<Base>>(registry, "post_ops", FloatTypes::DTypes(), PrepareFused<Base>);
  });
  // AddFusionPatterns adds patterns only for the ops that the backend has kernels for so far. The
  // int8 kernels are no faster than the plain ones, so they are registered afterwards and get none.
  AddFusionPatterns(registry, kNativeBackend, {});
  FusibleOps::ForEach([&]<class Base>() {
    AddKernel<Int8<Base>>(registry, "in_f32", {DType::kU8, DType::kI8}, PrepareInt8<Base>);
  });
}

}  // namespace oarlock::internal::kernels::native
