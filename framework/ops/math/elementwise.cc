// Implements rank alignment for ops that broadcast, and the lowering of Prelu.

#include "oarlock/framework/ops/math/elementwise.h"

#include "oarlock/framework/ops/building.h"
#include "oarlock/layout/broadcast.h"

namespace oarlock {
namespace internal {

TensorType InferBroadcast(const TensorType& x, const TensorType& y) {
  RequireSameDType(x, y);
  return {x.dtype, BroadcastDims(x.dims, y.dims)};
}

std::optional<Value> AlignOperands(const Op& aligned, int axis, LowerBuilder& b) {
  const Inputs& in = b.inputs();
  int least = kMaxRank;
  int rank = 0;
  for (int i = 0; i < in.size(); ++i) {
    least = std::min(least, in[i].rank());
    rank = std::max(rank, in[i].rank());
  }
  if (least == rank) return std::nullopt;
  std::vector<Value> operands(in.size());
  for (int i = 0; i < in.size(); ++i) {
    operands[i] =
        in[i].rank() == rank ? b.in(i) : ReshapeTo(b, b.in(i), AlignRank(in[i].dims, rank, axis));
  }
  return b.Add(aligned, operands);
}

}  // namespace internal

std::span<const EnumName<PreluMode>> NamesOf(PreluMode) {
  static constexpr auto kNames = std::to_array<EnumName<PreluMode>>({
      {"broadcast", PreluMode::kBroadcast},
      {"all", PreluMode::kAll},
      {"channel", PreluMode::kChannel},
      {"element", PreluMode::kElement},
  });
  return kNames;
}

void Prelu::Attributes(AttributeVisitor& v) {
  v("mode", mode);
  v("data_format", data_format);
}

std::optional<Value> Prelu::Lower(LowerBuilder& b) const {
  const TensorType& x = b.inputs()[0];
  const TensorType& slope = b.inputs()[1];
  Dims dims = Dims::Filled(x.rank(), 1);
  if (mode == PreluMode::kBroadcast) {
    if (slope.rank() == x.rank() && data_format == DataFormat::kNCHW) return std::nullopt;
    // A single slope may have any rank, because exporters give a scalar x a slope of shape [1].
    if (NumElements(slope.dims) != 1) {
      OARLOCK_ENFORCE(slope.rank() <= x.rank(), "the slope has a higher rank than x");
      dims = internal::AlignRank(slope.dims, x.rank());
    }
  } else if (mode == PreluMode::kChannel) {
    OARLOCK_ENFORCE(x.rank() >= 2, "mode 'channel' needs x of rank 2 or more");
    const int channel = data_format == DataFormat::kNHWC ? x.rank() - 1 : 1;
    dims[channel] = x.dims[channel];
  } else if (mode == PreluMode::kElement) {
    for (int axis = 1; axis < x.rank(); ++axis) dims[axis] = x.dims[axis];
  }
  OARLOCK_ENFORCE(NumElements(slope.dims) == NumElements(dims), "this mode needs ",
                  NumElements(dims), " slopes, not ", NumElements(slope.dims));
  return b.Add(Prelu{}, {b.in(0), internal::ReshapeTo(b, b.in(1), dims)});
}

TensorType Prelu::Infer(const TensorType& x, const TensorType& slope) {
  OARLOCK_ENFORCE(internal::InferBroadcast(x, slope) == x, "the slope does not broadcast to x");
  return x;
}

}  // namespace oarlock
