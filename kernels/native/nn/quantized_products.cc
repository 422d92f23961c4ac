// The reference kernels of the quantized products. They compute in f64, which holds integer sums
// exactly, and make no attempt to be fast.

#include <algorithm>
#include <cmath>

#include "oarlock/framework/ops/quantized/products.h"
#include "oarlock/kernels/common/narrow_values.h"
#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/nn/products.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// Copies 8-bit integers to `memory` as f64, with `zero_point` subtracted.
Tensor Centred(const Tensor& integers, int zero_point, double* memory) {
  const std::byte* from = integers.raw();
  ParallelFor(integers.size(), GrainFor(1), [&](int64_t i, int64_t end) {
    for (const DType dtype = integers.dtype(); i < end; ++i)
      memory[i] = IntegerAt(from, i, dtype) - zero_point;
  });
  return Tensor::Borrow(memory, DType::kF64, integers.dims(), integers.layout());
}

// Where the weights' zero points differ by channel, the kernel also sums each window of x, by a
// product with weights of 1. It then subtracts that sum times the channel's zero point.
template <class Base>
Prepared PrepareInteger(const Integer<Base>& op, PrepareContext& p) {
  const IntegerOperands operands(op.epilogue, p.num_inputs());
  const PlainProduct product = PlainProductOf(op.base, DType::kF64, p);
  const TensorDesc result({DType::kF32, p.output(0).dims}, Layout::RowMajor(p.output(0).dims));
  const AxisSplit split = SplitAround(result, std::is_same_v<Base, Matmul> ? result.rank() - 1 : 1);
  const auto bytes = [](const Dims& dims) { return AlignUp(NumElements(dims) * sizeof(double)); };
  const int64_t x_at = AlignUp(product.scratch_bytes);
  const int64_t weights_at = x_at + bytes(p.input(kData).dims);
  const int64_t sums_at = weights_at + bytes(p.input(kWeights).dims);
  const int64_t windows_at = sums_at + bytes(result.dims);
  const int64_t real_at = windows_at + bytes(result.dims);

  Prepared prepared(p);
  const PostOpChain chain(operands.post_ops, result, p, prepared);
  return prepared.Want(kWeights, product.weights)
      .Scratch(real_at + bytes(result.dims))
      .Run([=, bias = operands.bias, epilogue = op.epilogue](ExecutionContext& c) {
        const auto at = [&](int64_t offset) {
          return reinterpret_cast<double*>(c.scratch() + offset);
        };
        const auto zero_of = [&](int input, int64_t channel) {
          const Tensor& zeros = c.input(input);
          return IntegerAt(zeros.raw(), channel % zeros.size(), zeros.dtype());
        };
        const bool by_channel = c.input(IntegerOperands::kWeightZeros).size() > 1;
        const Tensor x = Centred(c.input(kData), zero_of(IntegerOperands::kDataZero, 0), at(x_at));
        const Tensor weights =
            Centred(c.input(kWeights), by_channel ? 0 : zero_of(IntegerOperands::kWeightZeros, 0),
                    at(weights_at));
        Tensor sums = Tensor::Borrow(at(sums_at), DType::kF64, result.dims);
        product.run({x, weights, nullptr, sums, c.scratch()});
        if (by_channel) {
          Tensor windows = Tensor::Borrow(at(windows_at), DType::kF64, result.dims);
          std::fill_n(at(weights_at), weights.size(), 1);
          product.run({x, weights, nullptr, windows, c.scratch()});
        }

        Tensor& y = c.output(0);
        auto* real = y.dtype() == DType::kF32 ? y.mutable_raw<float>()
                                              : reinterpret_cast<float*>(at(real_at));
        ParallelFor(y.size(), GrainFor(8), [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t channel = i / split.inner % split.length;
            double sum = at(sums_at)[i];
            if (by_channel)
              sum -= zero_of(IntegerOperands::kWeightZeros, channel) * at(windows_at)[i];
            const auto wrapped = static_cast<int32_t>(static_cast<int64_t>(sum));
            if (y.dtype() == DType::kI32) {
              y.mutable_raw<int32_t>()[i] = wrapped;
              continue;
            }
            real[i] = static_cast<float>(wrapped) *
                      (epilogue.input.scale *
                       epilogue.weight_scales[epilogue.weight_scales.size() > 1 ? channel : 0]);
            if (bias) real[i] += c.input(*bias).template raw<float>()[channel];
          }
          chain.Apply(c, real, begin, end);
          if (Is8Bit(y.dtype())) {
            SimdQuantize(DType::kF32, y.dtype())(real + begin, y.mutable_raw() + begin, end - begin,
                                                 epilogue.output.scale, epilogue.output.zero_point);
          }
        });
      });
}

// Rounds each block of a row to 8 bits, as PackedMatmul::rounds_input describes.
void RoundBlocks(const float* x, int64_t depth, int64_t block_size, float* rounded) {
  for (int64_t begin = 0; begin < depth; begin += block_size) {
    const int64_t end = begin + std::min(depth - begin, block_size);
    float largest = 0;
    for (int64_t k = begin; k < end; ++k)
      largest = std::isfinite(x[k]) ? std::max(largest, std::abs(x[k])) : NAN;
    const float step = largest / 127;
    for (int64_t k = begin; k < end; ++k)
      rounded[k] = step == 0 ? 0 : std::clamp(std::nearbyint(x[k] / step), -127.0F, 127.0F) * step;
  }
}

// Writes one column of the weights in f32.
void WidenColumn(const PackedMatmul& op, const ExecutionContext& c, int64_t column, int64_t depth,
                 float* widened) {
  const Tensor& weights = c.input(kWeights);
  const auto index_in = [&](const Tensor& matrix, int64_t along_depth, int64_t per_element = 1) {
    const int64_t length = matrix.dims()[1] * per_element;
    const auto [i, j] =
        op.transposed ? std::pair(column, along_depth) : std::pair(along_depth, column);
    return (matrix.dims()[0] > 1 ? i * length : 0) + (length > 1 ? j : 0);
  };
  for (int64_t k = 0; k < depth; ++k) {
    const int64_t index = index_in(weights, k, op.values_per_element());
    if (op.bits == 16) {
      widened[k] = static_cast<float>(LoadAsDouble(weights.dtype(), weights.raw() + 2 * index));
      continue;
    }
    const Tensor& scales = c.input(PackedMatmul::kScales);
    const Tensor& zeros = c.input(PackedMatmul::kZeroPoints);
    const int64_t block = op.block_size == 0 ? 0 : k / op.block_size;
    widened[k] = (static_cast<float>(IntegerAt(weights.raw(), index, weights.dtype(), op.bits)) -
                  ZeroPointAt(zeros.raw(), index_in(zeros, block), zeros.dtype())) *
                 scales.raw<float>()[index_in(scales, block)];
  }
}

Prepared PreparePackedMatmul(const PackedMatmul& op, PrepareContext& p) {
  const Dims& dims = p.output(0).dims;
  const int64_t depth = p.input(kData).dims.back();
  const int64_t columns = dims.back();
  const int64_t rows = NumElements(dims) / columns;
  const int64_t rounded_floats = op.rounds_input ? rows * depth : 0;
  Prepared prepared(p);
  const PostOpChain chain(BindPostOps(op.post_ops, op.base_inputs()),
                          {p.output(0), Layout::RowMajor(dims)}, p, prepared);
  return prepared.Scratch((rounded_floats + p.threads() * depth) * sizeof(float))
      .Run([=](ExecutionContext& c) {
        const auto* given = c.input(kData).raw<float>();
        for (int64_t at = 0; at < rounded_floats; at += depth)
          RoundBlocks(given + at, depth, op.block_size, c.scratch<float>() + at);
        const float* x = op.rounds_input ? c.scratch<float>() : given;
        auto* y = c.output(0).mutable_raw<float>();
        ParallelFor(columns, GrainFor(rows * depth), [&](int64_t column, int64_t end, int worker) {
          float* widened = c.scratch<float>() + rounded_floats + worker * depth;
          for (; column < end; ++column) {
            WidenColumn(op, c, column, depth, widened);
            for (int64_t row = 0; row < rows; ++row) {
              double sum = 0;
              for (int64_t k = 0; k < depth; ++k) sum += double{x[row * depth + k]} * widened[k];
              y[row * columns + column] = static_cast<float>(sum);
            }
          }
        });
        chain.Apply(c, y, 0, rows * columns);
      });
}

}  // namespace

void RegisterQuantizedProducts(Registry& registry) {
  FusibleOps::ForEach([&]<class Base>() {
    AddKernel<Integer<Base>>(registry, "in_f64", {DType::kU8, DType::kI8}, PrepareInteger<Base>);
  });
  AddKernel<PackedMatmul>(registry, "in_f64", {DType::kF32}, PreparePackedMatmul);
}

}  // namespace oarlock::internal::kernels::native
