#include "oarlock/layout/broadcast.h"

namespace oarlock::internal {

Dims AlignRank(const Dims& dims, int rank, int64_t axis) {
  if (dims.size() == rank) return dims;
  const int64_t start = axis < 0 ? rank - dims.size() + axis + 1 : axis;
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

BroadcastPlan PlanBroadcast(const Geometry& a, const Geometry& b) {
  const Dims dims = BroadcastDims(a.dims, b.dims);
  const Geometry leader = Leader(a, b);
  // An operand that is row-major says nothing about where its broadcast axes belong.
  const bool silent = leader.dims != dims && IsRowMajor(leader);
  const Geometry output{dims, silent ? Layout::RowMajor(dims) : DenseLike(leader, dims)};
  const std::array<Geometry, 3> operands = {output, Geometry{a.dims, DenseLike(output, a.dims)},
                                            Geometry{b.dims, DenseLike(output, b.dims)}};
  return {output.layout, {operands[1].layout, operands[2].layout}, CompactLoops(operands)};
}

}  // namespace oarlock::internal
