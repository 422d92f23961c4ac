#ifndef OARLOCK_FRAMEWORK_PASSES_EXACTNESS_H_
#define OARLOCK_FRAMEWORK_PASSES_EXACTNESS_H_

#include "oarlock/framework/graph/graph.h"

namespace oarlock::internal {

// Marks each convolution whose result reaches an op that would tell an exact zero or a whole number
// from a rounded one, such as a square root, a comparison or floor. Kernels that do not keep those
// exact then decline it.
void MarkExactConvolutions(Graph& graph);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_EXACTNESS_H_
