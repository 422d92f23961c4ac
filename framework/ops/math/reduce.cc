// Infers the shapes of reductions.

#include "oarlock/framework/ops/math/reduce.h"

namespace oarlock::internal {
namespace {

Dims ReducedAxes(const Dims& axes, int rank) {
  return axes.empty() ? Dims::Iota(rank) : NormalizeAxes(axes, rank);
}

}  // namespace

Dims KeptDims(const Dims& x, const Dims& axes) {
  Dims kept = x;
  for (const int64_t axis : ReducedAxes(axes, x.size())) kept[axis] = 1;
  return kept;
}

TensorType InferReduce(const TensorType& x, const Dims& axes, bool keep_dims) {
  if (keep_dims) return {x.dtype, KeptDims(x.dims, axes)};
  const Dims reduced = ReducedAxes(axes, x.rank());
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!reduced.Contains(axis)) dims.push_back(x.dims[axis]);
  }
  return {x.dtype, dims};
}

Dims SpatialAxes(int rank) {
  OARLOCK_ENFORCE(rank >= 3, "x needs a batch axis, a channel axis and a spatial axis");
  return Dims::Iota(rank).Slice(2, rank);
}

}  // namespace oarlock::internal
