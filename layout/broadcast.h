// Broadcasting, in two steps. First the operands' logical dims are brought to one rank. Then
// layouts and loops are chosen for those dims.

#ifndef OARLOCK_LAYOUT_BROADCAST_H_
#define OARLOCK_LAYOUT_BROADCAST_H_

#include <span>
#include <vector>

#include "oarlock/layout/layout.h"
#include "oarlock/layout/loops.h"

namespace oarlock::internal {

// Pads `dims` with ones to `rank` axes. As in Paddle, `axis` is the axis of the result at which
// `dims` starts, and -1 aligns the last axes as numpy does. Throws if `dims` does not fit there.
Dims AlignRank(const Dims& dims, int rank, int64_t axis = -1);

// Returns the result shape for two operands of equal rank. Throws if they do not broadcast.
Dims BroadcastDims(const Dims& a, const Dims& b);

// The layouts and the loop nest of an elementwise op. All layouts are dense and share one axis
// order. In each loop, operand 0 is the output and the inputs follow. Every stride of the innermost
// loop is 0 or 1.
struct BroadcastPlan {
  Layout output;
  std::vector<Layout> inputs;
  std::vector<Loop> loops;
};
// Plans an elementwise op on up to three inputs of equal rank.
BroadcastPlan PlanBroadcast(std::span<const Geometry> inputs);
BroadcastPlan PlanBroadcast(const Geometry& a, const Geometry& b);

// Of two tensors of equal rank, returns the one whose layout their result should keep. That is the
// larger, so that only the smaller is reordered. On a tie it prefers one that is not row-major,
// since an earlier kernel chose that layout.
Geometry Leader(const Geometry& a, const Geometry& b);

// Returns the offset of the operand's matrix that goes into matrix number `batch` of a matmul's
// result. The operand broadcasts to the result along all but its last two axes.
int64_t BatchOffset(const Geometry& operand, const Dims& result, int64_t batch);

}  // namespace oarlock::internal

#endif  // OARLOCK_LAYOUT_BROADCAST_H_
