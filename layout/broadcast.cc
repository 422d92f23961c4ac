// Implements rank alignment and the layout choice for ops that broadcast.

#include "oarlock/layout/broadcast.h"

namespace oarlock::internal {

Dims AlignRank(const Dims& dims, int rank, int64_t axis) {
  if (dims.size() == rank) return dims;
  const int64_t start = axis < 0 ? rank - dims.size() + axis + 1 : axis;
  // Trailing ones need not fit into the result, as in Paddle.
  int size = dims.size();
  while (size > 0 && dims[size - 1] == 1) --size;
  OARLOCK_ENFORCE(start >= 0 && start <= rank - size, "shape ", dims, " does not fit into rank ",
                  rank, " at axis ", axis);
  Dims aligned = Dims::Filled(rank, 1);
  std::copy_n(dims.begin(), size, aligned.begin() + start);
  return aligned;
}

Dims BroadcastDims(const Dims& a, const Dims& b) {
  Dims result = a;
  for (int axis = 0; axis < a.size(); ++axis) {
    OARLOCK_ENFORCE(a[axis] == b[axis] || a[axis] == 1 || b[axis] == 1, "shapes ", a, " and ", b,
                    " do not broadcast on axis ", axis);
    if (a[axis] == 1) result[axis] = b[axis];
  }
  return result;
}

Geometry Leader(const Geometry& a, const Geometry& b) {
  const int64_t excess = NumElements(a.dims) - NumElements(b.dims);
  if (excess != 0) return excess > 0 ? a : b;
  return IsRowMajor(a) && !IsRowMajor(b) ? b : a;
}

BroadcastPlan PlanBroadcast(std::span<const Geometry> inputs) {
  Geometry leader = inputs[0];
  Dims dims = leader.dims;
  for (const Geometry& input : inputs.subspan(1)) {
    dims = BroadcastDims(dims, input.dims);
    leader = Leader(leader, input);
  }
  // A row-major operand does not tell where the axes along which it is broadcast belong in memory,
  // so the result is row-major too.
  const bool no_preference = leader.dims != dims && IsRowMajor(leader);
  BroadcastPlan plan{.output = no_preference ? Layout::RowMajor(dims) : DenseLike(leader, dims)};
  std::vector<Geometry> operands = {{dims, plan.output}};
  for (const Geometry& input : inputs) {
    operands.push_back({input.dims, plan.inputs.emplace_back(DenseLike(operands[0], input.dims))});
  }
  plan.loops = CompactLoops(operands);
  return plan;
}

BroadcastPlan PlanBroadcast(const Geometry& a, const Geometry& b) {
  return PlanBroadcast(std::array{a, b});
}

int64_t BatchOffset(const Geometry& operand, const Dims& result, int64_t batch) {
  int64_t offset = 0;
  for (int axis = result.size() - 3; axis >= 0; batch /= result[axis--]) {
    if (operand.dims[axis] != 1) offset += batch % result[axis] * operand.layout.strides()[axis];
  }
  return offset;
}

}  // namespace oarlock::internal
