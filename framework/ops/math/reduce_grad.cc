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

// For each element, the product of the others. It divides by no zero.
Value OtherFactors(GradBuilder& g, const Dims& kept) {
  const Value x = g.in(0);
  const Value zero = Like(g, x, 0);
  const Value is_zero = g.Add(Equal{}, {x, zero});
  const Value factors = g.Add(Where{}, {is_zero, Like(g, x, 1), x});
  const Value zeros = g.Add(Cast{g.type(x).dtype}, {is_zero});
  const Value alone = g.Add(Equal{}, {SumTo(g, zeros, kept), zeros});
  const Dims axes = AxesThatDiffer(g.type(x).dims, kept);
  const Value product = axes.empty() ? factors : g.Add(ReduceProd{axes, true}, {factors});
  return g.Add(Where{}, {alone, g.Add(Div{}, {product, factors}), zero});
}

}  // namespace

void AddReduceGrad(const Reduction& reduction, GradBuilder& g) {
  using enum ReduceKind;
  const auto& [kind, kept] = reduction;
  const Value x = g.in(0);
  Value dy = ReshapeTo(g, g.dout(0), kept);
  if (kind == kProd) return g.Set(0, g.Add(Mul{}, {OtherFactors(g, kept), dy}));
  if (kind == kMax || kind == kMin) {
    // Equal values share the gradient.
    const Value wins =
        g.Add(Cast{g.type(x).dtype}, {g.Add(Equal{}, {x, ReshapeTo(g, g.out(0), kept)})});
    return g.Set(0, g.Add(Mul{}, {wins, g.Add(Div{}, {dy, SumTo(g, wins, kept)})}));
  }
  const int64_t count = NumElements(g.type(x).dims) / NumElements(kept);
  if (kind == kMean) dy = g.Add(Scale{1.0 / static_cast<double>(count)}, {dy});
  g.Set(0, g.Add(ReduceSumGrad{}, {x, dy}));
}

}  // namespace internal
}  // namespace oarlock
