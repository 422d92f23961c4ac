// Implements the tests of what may be folded into weights.

#include "oarlock/framework/passes/foldable.h"

#include <algorithm>
#include <cmath>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock::internal {

bool IsSafeFactor(double value) {
  return value == 0 || (std::abs(value) > 1e-15 && std::abs(value) < 1e15);
}

bool HasSafeFactors(const Match& m, Value value) {
  return IsConstant(m, value) && std::ranges::all_of(ValuesOf(m, value), IsSafeFactor);
}

bool HasFoldableWeights(const Match& m, Value head) {
  const std::vector<Value>& in = m.inputs(head);
  return !m.needs_exact(head) && IsFloat(m.type(head).dtype) &&
         NumElements(m.type(in[1]).dims) > 0 &&
         std::all_of(in.begin() + 1, in.end(), [&](Value v) { return IsConstant(m, v); });
}

bool HasFoldableStatistics(const Match& m, Value norm) {
  const std::vector<Value>& in = m.inputs(norm);
  const double epsilon = m.op(norm).As<BatchNorm>().epsilon;
  return HasSafeFactors(m, in[1]) && IsConstant(m, in[2]) && IsConstant(m, in[3]) &&
         IsConstant(m, in[4]) && std::ranges::all_of(ValuesOf(m, in[4]), [&](double variance) {
           return variance + epsilon > 1e-15;
         });
}

Value GainOf(const Match& m, Rewriter& r, Value norm) {
  const std::vector<Value>& in = m.inputs(norm);
  const Scale shifted{.bias = m.op(norm).As<BatchNorm>().epsilon};
  return r.Add(Div{}, {in[1], r.Add(Sqrt{}, {r.Add(shifted, {in[4]})})});
}

}  // namespace oarlock::internal
