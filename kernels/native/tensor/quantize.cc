// The kernels that quantize and dequantize.

#include "oarlock/framework/ops/quantized/quantize.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "oarlock/kernels/common/narrow_values.h"
#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// There may be one scale and zero point for the whole tensor, or one for each index along an axis.
Prepared PrepareConversion(PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const int axis = QuantizationAxis(x.dims, p.input(1).dims, p.input(2).dims);
  const Layout layout = axis < 0 ? DenseLike(x) : SplittableLike(x, axis);
  const int64_t count = NumElements(x.dims);
  const AxisSplit split =
      axis < 0 ? AxisSplit{.inner = count} : SplitAround({x.dims, layout}, axis);
  const QuantizeLoop loop = SimdQuantize(x.dtype, p.output(0).dtype);
  return Prepared(p)
      .Want(0, layout)
      .Give(0, layout)
      .Implementation(SimdName())
      .Run([=](ExecutionContext& c) {
        const Tensor& zero_points = c.input(2);
        const int64_t scale_step = c.input(1).size() > 1 ? 1 : 0;
        const int64_t zero_step = zero_points.size() > 1 ? SizeOf(zero_points.dtype()) : 0;
        ParallelFor(count, GrainFor(1), [&](int64_t begin, int64_t end) {
          while (begin < end) {
            const int64_t index = begin / split.inner % split.length;
            const int64_t run = std::min(end - begin, split.inner - begin % split.inner);
            loop(c.input(0).raw() + begin * SizeOf(c.input(0).dtype()),
                 c.output(0).mutable_raw() + begin * SizeOf(c.output(0).dtype()), run,
                 c.input(1).raw<float>()[index * scale_step],
                 static_cast<int>(
                     LoadAsDouble(zero_points.dtype(), zero_points.raw() + index * zero_step)));
            begin += run;
          }
        });
      });
}

// Returns the smallest and the largest of 0 and the values. Both are NaN if a value is.
std::pair<float, float> BoundsWithZero(const float* x, int64_t count) {
  float low = 0;
  float high = 0;
  bool has_nan = false;
  std::mutex mutex;
  ParallelFor(count, 4 * GrainFor(0), [&](int64_t begin, int64_t end) {
    const ValueRange part = RangeOf(x + begin, end - begin);
    const std::scoped_lock lock(mutex);
    has_nan = has_nan || std::isnan(part.low) || std::isnan(part.high);
    low = std::min(low, part.low);
    high = std::max(high, part.high);
  });
  return has_nan ? std::pair(NAN, NAN) : std::pair(low, high);
}

Prepared PrepareDynamicQuantize(const DynamicQuantize&, PrepareContext& p) {
  const Layout layout = PlainLike(p.input(0));
  return Prepared(p)
      .Want(0, layout)
      .Give(0, layout)
      .Implementation(SimdName())
      .Run([loop = SimdQuantize(DType::kF32, DType::kU8)](ExecutionContext& c) {
        const auto* x = c.input(0).raw<float>();
        const auto [low, high] = BoundsWithZero(x, c.input(0).size());
        const float scale = high == low ? 1 : (high - low) / 255;
        const auto zero_point = Saturated<uint8_t>(std::nearbyint(-low / scale));
        *c.output(1).mutable_raw<float>() = scale;
        *c.output(2).mutable_raw<uint8_t>() = zero_point;
        ParallelFor(c.input(0).size(), GrainFor(0), [&](int64_t begin, int64_t end) {
          loop(x + begin, c.output(0).mutable_raw() + begin, end - begin, scale, zero_point);
        });
      });
}

void DequantizeBlocksKernel(ExecutionContext& c) {
  const auto& op = c.op<DequantizeBlocks>();
  const Tensor& x = c.input(0);
  const Tensor& scales = c.input(1);
  const Tensor& zero_points = c.input(2);
  const Dims& dims = c.output(0).dims();
  const int last = dims.size() - 1;
  const int axis = NormalizeAxis(op.axis, dims.size());
  const int64_t length = dims[last];
  const int64_t run = axis == last ? std::min(op.block_size, length) : 1;
  // Returns where the scales or the zero points of a row start.
  const auto start_of = [&](const Tensor& parameters, int64_t row) {
    int64_t offset = 0;
    for (int i = last - 1; i >= 0; row /= dims[i--]) {
      if (parameters.dims()[i] > 1)
        offset +=
            row % dims[i] / (i == axis ? op.block_size : 1) * parameters.layout().strides()[i];
    }
    return offset;
  };
  ParallelFor(c.output(0).size() / length, GrainFor(4 * length), [&](int64_t row, int64_t end) {
    for (; row < end; ++row) {
      const std::byte* from = x.raw() + row * x.dims()[last];
      float* y = c.output(0).mutable_raw<float>() + row * length;
      int64_t scale_at = start_of(scales, row);
      int64_t zero_at = start_of(zero_points, row);
      for (int64_t begin = 0; begin < length; begin += run) {
        const float scale = scales.raw<float>()[scale_at];
        const float zero = ZeroPointAt(zero_points.raw(), zero_at, zero_points.dtype());
        for (int64_t i = begin; i < std::min(length, begin + run); ++i)
          y[i] = (static_cast<float>(IntegerAt(from, i, x.dtype(), op.bits)) - zero) * scale;
        scale_at += scales.dims()[last] > 1 ? 1 : 0;
        zero_at += zero_points.dims()[last] > 1 ? 1 : 0;
      }
    }
  });
}

}  // namespace

void RegisterQuantize(Registry& registry) {
  const auto prepare = [](const auto&, PrepareContext& p) { return PrepareConversion(p); };
  AddKernel<Quantize>(registry, "quantize", {DType::kF32}, prepare);
  AddKernel<Dequantize>(registry, "quantize",
                        Types<int8_t, uint8_t, int16_t, uint16_t, int32_t>::DTypes(), prepare);
  AddKernel<DynamicQuantize>(registry, "quantize", {DType::kF32}, PrepareDynamicQuantize);
  AddKernel<DequantizeBlocks>(registry, "quantize", {DType::kU8, DType::kI8},
                              DequantizeBlocksKernel);
}

}  // namespace oarlock::internal::kernels::native
