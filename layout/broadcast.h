// Broadcasting in two steps: ranks are aligned on logical dims, and only then does memory matter.

#ifndef OARLOCK_LAYOUT_BROADCAST_H_
#define OARLOCK_LAYOUT_BROADCAST_H_

#include <span>
#include <vector>

#include "oarlock/layout/layout.h"
#include "oarlock/layout/loops.h"

namespace oarlock::internal {

// `dims` filled out with ones to `rank`, starting at Paddle's `axis`. -1 is numpy's rule.
Dims AlignRank(const Dims& dims, int rank, int64_t axis = -1);

// The result shape for operands of equal rank. Throws if they do not broadcast.
Dims BroadcastDims(const Dims& a, const Dims& b);

// Dense layouts in one axis order for an elementwise op, and its loops. The operands of a loop are
// the output, then the inputs; in the innermost one each stride is 0 or 1.
struct BroadcastPlan {
  Layout output;
  std::vector<Layout> inputs;
  std::vector<Loop> loops;
};
// For up to three inputs of one rank.
BroadcastPlan PlanBroadcast(std::span<const Geometry> inputs);
BroadcastPlan PlanBroadcast(const Geometry& a, const Geometry& b);

// Of two tensors of one rank, the one whose layout their result should keep: the larger, so that
// the smaller is the one reordered. On a tie, one that a kernel has already taken out of row-major.
Geometry Leader(const Geometry& a, const Geometry& b);

// Returns the offset of the operand's matrix that goes into matrix number `batch` of a matmul's
// result. The operand broadcasts to the result along all but its last two axes.
int64_t BatchOffset(const Geometry& operand, const Dims& result, int64_t batch);

}  // namespace oarlock::internal

#endif  // OARLOCK_LAYOUT_BROADCAST_H_
