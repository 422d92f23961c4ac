// The kernel for quantize and dequantize. Its inputs are x, the scales and the zero points, of
// which there may be one for the whole tensor or one for each index along an axis.

#include "oarlock/framework/ops/quantized/quantize.h"

#include <algorithm>

#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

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

}  // namespace

void RegisterQuantize(Registry& registry) {
  const auto prepare = [](const auto&, PrepareContext& p) { return PrepareConversion(p); };
  AddKernel<Quantize>(registry, "quantize", {DType::kF32}, prepare);
  AddKernel<Dequantize>(registry, "quantize",
                        Types<int8_t, uint8_t, int16_t, uint16_t, int32_t>::DTypes(), prepare);
}

}  // namespace oarlock::internal::kernels::native
