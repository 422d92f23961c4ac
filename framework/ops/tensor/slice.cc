// Implements the lowering and type inference of Slice, Expand and Tile.

#include "oarlock/framework/ops/tensor/slice.h"

#include "oarlock/framework/ops/building.h"
#include "oarlock/layout/broadcast.h"
#include "oarlock/platform/buffer.h"

namespace oarlock {

internal::Selection internal::SelectionOf(const Slice& op, const Dims& x) {
  const int count = op.starts.size();
  const Dims axes = NormalizeAxes(op.axes.empty() ? Dims::Iota(count) : op.axes, x.size());
  const Dims steps = op.steps.empty() ? Dims::Filled(count, 1) : op.steps;
  OARLOCK_ENFORCE(op.ends.size() == count && axes.size() == count && steps.size() == count,
                  "starts, ends, axes and steps must have one length");
  Selection s{Dims::Filled(x.size(), 0), Dims::Filled(x.size(), 1), x};
  for (int i = 0; i < count; ++i) {
    OARLOCK_ENFORCE(steps[i] != 0, "a step is zero");
    const int64_t size = x[axes[i]];
    if (size == 0) continue;
    // Any step longer than the axis selects the same single element, and clamping it avoids
    // overflow.
    const int64_t step = std::clamp(steps[i], -size, size);
    const auto clamp_index = [&](int64_t index, int64_t least) {
      return std::clamp(index < 0 ? index + size : index, least, step > 0 ? size : size - 1);
    };
    const int64_t start = clamp_index(op.starts[i], 0);
    const int64_t span =
        step > 0 ? clamp_index(op.ends[i], 0) - start : start - clamp_index(op.ends[i], -1);
    s.starts[axes[i]] = start;
    s.steps[axes[i]] = step;
    s.counts[axes[i]] = CeilDiv(std::max<int64_t>(span, 0), std::abs(step));
  }
  return s;
}

void Slice::Attributes(AttributeVisitor& v) {
  v("starts", starts);
  v("ends", ends);
  v("axes", axes);
  v("steps", steps);
}

std::optional<Value> Slice::Lower(LowerBuilder& b) const {
  const Dims& x = b.inputs()[0].dims;
  const internal::Selection s = internal::SelectionOf(*this, x);
  const bool whole = s.counts == x && s.starts == Dims::Filled(x.size(), 0);
  return whole ? std::optional(b.in(0)) : std::nullopt;
}

TensorType Slice::Infer(const TensorType& x) const {
  return {x.dtype, internal::SelectionOf(*this, x.dims).counts};
}

std::optional<Value> Expand::Lower(LowerBuilder& b) const {
  const TensorType& x = b.inputs()[0];
  const Dims dims = Infer(x).dims;
  if (dims == x.dims) return b.in(0);
  if (dims.size() == x.rank()) return std::nullopt;
  return b.Add(*this, {internal::ReshapeTo(b, b.in(0), internal::AlignRank(x.dims, dims.size()))});
}

TensorType Expand::Infer(const TensorType& x) const {
  using internal::AlignRank;
  const int rank = std::max(x.rank(), shape.size());
  return {x.dtype, internal::BroadcastDims(AlignRank(x.dims, rank), AlignRank(shape, rank))};
}

TensorType Tile::Infer(const TensorType& x) const {
  OARLOCK_ENFORCE(repeats.size() == x.rank(), "repeats ", repeats, " do not fit rank ", x.rank());
  TensorType result = x;
  for (int axis = 0; axis < x.rank(); ++axis)
    result.dims[axis] = NumElements({x.dims[axis], repeats[axis]});
  return result;
}

}  // namespace oarlock
