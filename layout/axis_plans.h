// Chooses layouts for ops that work along axes: reductions and concatenation. Every backend calls
// these functions, so a tensor gets the same layout whichever backend runs the op.

#ifndef OARLOCK_LAYOUT_AXIS_PLANS_H_
#define OARLOCK_LAYOUT_AXIS_PLANS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "oarlock/layout/layout.h"
#include "oarlock/layout/loops.h"

namespace oarlock::internal {

// The dense layouts and the loop nest of a reduction. In each loop, operand 0 is the input and
// operand 1 the output. A loop over a reduced axis has an output stride of 0.
struct ReductionPlan {
  Layout input;
  Layout output;
  std::vector<Loop> loops;
};
// Plans a reduction that keeps the input's axis order. `kept` is the input's dims with 1 for each
// reduced axis. `output` is the result's dims, which may lack those axes.
ReductionPlan PlanReduction(const Geometry& input, const Dims& kept, const Dims& output);

// Returns a dense, unblocked layout with the axis order of `like`, except that `axis` is innermost.
Layout WithInnermost(const Geometry& like, int axis);

// Layouts in which a concatenation copies whole rows. Each tensor is a dense matrix of `rows` rows,
// and a row of the output is that row of each input in turn.
struct ConcatPlan {
  std::vector<Layout> inputs;
  Layout output;
  int64_t rows = 1;
  std::vector<int64_t> widths;  // The number of elements in a row of each input.
};
// Plans the concatenation along `axis` of non-empty inputs into a result with the dims `output`.
ConcatPlan PlanConcat(std::span<const Geometry> inputs, int axis, const Dims& output);

}  // namespace oarlock::internal

#endif  // OARLOCK_LAYOUT_AXIS_PLANS_H_
