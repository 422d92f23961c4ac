// Implements the lowering and type inference of adaptive pooling.

#include "oarlock/framework/ops/nn/adaptive_pool.h"

#include "oarlock/framework/ops/math/reduce.h"
#include "oarlock/framework/ops/nn/pool.h"

namespace oarlock::internal {

TensorType InferAdaptivePool(const Dims& output_size, const TensorType& x) {
  OARLOCK_ENFORCE(x.rank() >= 3, "x needs a batch axis, a channel axis and a spatial axis");
  OARLOCK_ENFORCE(output_size.size() == x.rank() - 2, "output_size ", output_size, " must have ",
                  x.rank() - 2, " values");
  for (int i = 0; i < output_size.size(); ++i) {
    OARLOCK_ENFORCE(output_size[i] > 0, "output_size ", output_size, " must be positive");
    OARLOCK_ENFORCE(x.dims[2 + i] > 0, "spatial axis ", i, " has no element to pool");
    NumElements({output_size[i], x.dims[2 + i]});  // The bounds of a window must not overflow.
  }
  return {x.dtype, Concatenate(x.dims.Slice(0, 2), output_size)};
}

std::optional<Value> LowerAdaptivePool(const Dims& output_size, bool is_max, LowerBuilder& b) {
  const Dims x = b.inputs()[0].dims;
  const Dims axes = AxesThatDiffer(x, InferAdaptivePool(output_size, b.inputs()[0]).dims);
  const auto add = [&](const Op& max, const Op& average, Value input) {
    return b.Add(is_max ? max : average, {input});
  };
  if (axes.empty()) return b.in(0);
  if (NumElements(output_size) == 1) return add(GlobalMaxPool{}, GlobalAvgPool{}, b.in(0));

  Dims sizes = x.Slice(2, x.size());
  Dims window;
  for (int i = 0; i < sizes.size() && sizes[i] % output_size[i] == 0; ++i)
    window.push_back(sizes[i] / output_size[i]);
  if (window.size() == sizes.size() && window.size() <= 3)
    return add(MaxPool{window, window}, AvgPool{window, window}, b.in(0));
  if (axes.size() == 1) return std::nullopt;

  // The last axis comes first, so that of equal maxima the first in row-major order wins.
  Value y = b.in(0);
  for (int i = axes.size() - 1; i >= 0; --i) {
    sizes[axes[i] - 2] = output_size[axes[i] - 2];
    y = add(AdaptiveMaxPool{sizes}, AdaptiveAvgPool{sizes}, y);
  }
  return y;
}

}  // namespace oarlock::internal
