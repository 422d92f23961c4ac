#ifndef OARLOCK_FRAMEWORK_PASSES_EXACTNESS_H_
#define OARLOCK_FRAMEWORK_PASSES_EXACTNESS_H_

#include <memory>
#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/graph/graph.h"

namespace oarlock::internal {

// Marks each convolution and matmul whose result reaches an op that would notice an exact zero or a
// whole number being rounded, such as a square root, a comparison or floor. Kernels and patterns
// that do not keep those exact then leave it alone. With `has_later_stage`, any output may reach
// such an op. This is not an optimisation, and cannot be turned off.
//
// What it learns of a weight stays in `derived` for as long as `held` lives, so that a later
// compilation does not bring back a weight that has been evicted.
void MarkExactProducts(Graph& graph, bool has_later_stage, DerivedConstants& derived,
                       std::vector<std::shared_ptr<const Tensor>>& held);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_EXACTNESS_H_
