// Layouts for ops that work along axes. Every backend uses these, so all keep layouts alike.

#ifndef OARLOCK_LAYOUT_AXIS_PLANS_H_
#define OARLOCK_LAYOUT_AXIS_PLANS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "oarlock/layout/layout.h"
#include "oarlock/layout/loops.h"

namespace oarlock::internal {

// The operands of a loop are the input and the output. A reduced loop has an output stride of 0.
struct ReductionPlan {
  Layout input;
  Layout output;
  std::vector<Loop> loops;
};
// `kept` is the input's dims with 1 for each reduced axis. `output` may lack those axes.
ReductionPlan PlanReduction(const Geometry& input, const Dims& kept, const Dims& output);

// A dense layout in the order of `like`, but with this axis innermost.
Layout WithInnermost(const Geometry& like, int axis);

// In these layouts, each tensor is a matrix of `rows` rows, and the inputs stand side by side.
struct ConcatPlan {
  std::vector<Layout> inputs;
  Layout output;
  int64_t rows = 1;
  std::vector<int64_t> widths;
};
ConcatPlan PlanConcat(std::span<const Geometry> inputs, int axis, const Dims& output);

}  // namespace oarlock::internal

#endif  // OARLOCK_LAYOUT_AXIS_PLANS_H_
