// Implements the layout choices for reductions and concatenation.

#include "oarlock/layout/axis_plans.h"

#include <array>

#include "oarlock/layout/broadcast.h"
#include "oarlock/layout/views.h"

namespace oarlock::internal {

ReductionPlan PlanReduction(const Geometry& input, const Dims& kept, const Dims& output) {
  const Geometry dense{input.dims, DenseLike(input)};
  const std::array<Geometry, 2> operands = {dense, Geometry{kept, DenseLike(dense, kept)}};
  // ReshapeView cannot fail here, because it only has to drop axes of size 1.
  return {dense.layout, *ReshapeView(operands[1], output), CompactLoops(operands)};
}

Layout WithInnermost(const Geometry& like, int axis) {
  return Layout::Ordered(like.dims, MoveToEnd(AxisOrder(like), axis));
}

ConcatPlan PlanConcat(std::span<const Geometry> inputs, int axis, const Dims& output) {
  Geometry leader = inputs[0];
  for (const Geometry& input : inputs) leader = Leader(leader, input);
  // The result can stay blocked only if every input consists of whole blocks.
  const bool whole_blocks = std::ranges::all_of(
      inputs, [&](const Geometry& input) { return DenseLike(leader, input.dims).blocked(); });
  const Geometry result{output,
                        whole_blocks ? DenseLike(leader, output) : PlainLike(leader, output)};

  const Block block = result.layout.block();
  const int64_t steps = output[axis] / (block.axis == axis ? block.size : 1);
  ConcatPlan plan{.output = result.layout,
                  .rows = NumElements(output) / (steps * result.layout.strides()[axis])};
  for (const Geometry& input : inputs) {
    plan.inputs.push_back(DenseLike(result, input.dims));
    plan.widths.push_back(NumElements(input.dims) / plan.rows);
  }
  return plan;
}

}  // namespace oarlock::internal
