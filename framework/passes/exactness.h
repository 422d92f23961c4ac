#ifndef OARLOCK_FRAMEWORK_PASSES_EXACTNESS_H_
#define OARLOCK_FRAMEWORK_PASSES_EXACTNESS_H_

#include "oarlock/framework/graph/graph.h"

namespace oarlock::internal {

// Marks each convolution and matmul whose result reaches an op that would notice an exact zero or a
// whole number being rounded, such as a square root, a comparison or floor. Kernels and patterns
// that do not keep those exact then leave it alone. With `has_later_stage`, any output may reach
// such an op. This is not an optimisation, and cannot be turned off.
void MarkExactProducts(Graph& graph, bool has_later_stage);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_EXACTNESS_H_
