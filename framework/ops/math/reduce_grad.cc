// Builds the gradients of reductions.

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/math/logic.h"
#include "oarlock/framework/ops/math/reduce.h"
#include "oarlock/framework/ops/tensor/cast.h"

namespace oarlock {

TensorType ReduceSumGrad::Infer(const TensorType& x, const TensorType& dy) {
  OARLOCK_ENFORCE(x.rank() == dy.rank() && internal::InferBroadcast(x, dy) == x,
                  "the upstream gradient must have the rank of x, and broadcast to it");
  return x;
}

namespace internal {
namespace {

// Returns, for each element, the product of the other elements that are reduced with it. To avoid
// dividing by zero, it treats zeros as ones, and then gives 0 wherever another element is zero.
Value ProductOfOthers(GradBuilder& g, const Dims& kept) {
  const Value x = g.in(0);
  const Value zero = ScalarLike(g, x, 0);
  const Value is_zero = g.Add(Equal{}, {x, zero});
  const Value factors = g.Add(Where{}, {is_zero, ScalarLike(g, x, 1), x});
  const Value zeros = g.Add(Cast{g.type(x).dtype}, {is_zero});
  const Value no_other_zero = g.Add(Equal{}, {SumTo(g, zeros, kept), zeros});
  const Dims axes = AxesThatDiffer(g.type(x).dims, kept);
  const Value product = axes.empty() ? factors : g.Add(ReduceProd{axes, true}, {factors});
  return g.Add(Where{}, {no_other_zero, g.Add(Div{}, {product, factors}), zero});
}

}  // namespace

void AddReduceGrad(const Reduction& reduction, GradBuilder& g) {
  using enum ReduceKind;
  const auto& [kind, kept] = reduction;
  const Value x = g.in(0);
  Value dy = ReshapeTo(g, g.dout(0), kept);
  if (kind == kProd) return g.Set(0, g.Add(Mul{}, {ProductOfOthers(g, kept), dy}));
  if (kind == kMax || kind == kMin) {
    // Elements that tie for the extreme value share the gradient equally.
    const Value is_extreme =
        g.Add(Cast{g.type(x).dtype}, {g.Add(Equal{}, {x, ReshapeTo(g, g.out(0), kept)})});
    return g.Set(0, g.Add(Mul{}, {is_extreme, g.Add(Div{}, {dy, SumTo(g, is_extreme, kept)})}));
  }
  const int64_t count = NumElements(g.type(x).dims) / NumElements(kept);
  if (kind == kMean) dy = g.Add(Scale{1.0 / static_cast<double>(count)}, {dy});
  g.Set(0, g.Add(ReduceSumGrad{}, {x, dy}));
}

}  // namespace internal
}  // namespace oarlock
