// Rebuilds layer_norm from (x - mean) / sqrt(variance + epsilon), with the scale and the bias that
// follow, and rms_norm from x / sqrt(mean(x * x) + epsilon), with its scale.

#include <algorithm>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock::internal {
namespace {

// Returns the axis of a mean over one axis that keeps its dims, and -1 for any other mean.
int AxisOf(const Match& m, Value mean) {
  const auto& op = m.op(mean).As<ReduceMean>();
  return op.keep_dims && op.axes.size() == 1 ? NormalizeAxis(op.axes[0], m.type(mean).rank()) : -1;
}

bool IsAlongTheAxis(const Match& m, Value value) {
  const int axis = AxisOf(m, m["mean"]);
  const Dims& dims = m.type(value).dims;
  return NumElements(dims) == dims[axis] && dims[axis] == m.type(m["x"]).dims[axis];
}

// layer_norm works on the last axis, so any other axis is moved there and back by views.
Value Rebuild(const Match& m, Rewriter& r) {
  const int axis = AxisOf(m, m["mean"]);
  Dims order = Dims::Iota(m.type(m["x"]).rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  const bool last = axis == order.size() - 1;
  std::vector<Value> inputs = {last ? m["x"] : r.Add(Transpose{order}, {m["x"]})};
  for (const char* label : {"scale", "bias"}) {
    if (!m.All(label).empty()) inputs.push_back(m[label]);
  }
  const Value y = r.Add(LayerNorm{.epsilon = *ScalarOf(m, m["epsilon"])}, inputs);
  return last ? y : r.Add(Transpose{Inverse(order)}, {y});
}

}  // namespace

void RegisterNormPatterns(Registry& registry) {
  const Term x =
      Term::Any("x").Where([](const Match& m, Value v) { return IsFloat(m.type(v).dtype); });
  const auto mean = [](const Term& of) {
    return Term::Of<ReduceMean>({of}).As("mean").Where([](const Match& m, Value v) {
      return AxisOf(m, v) >= 0 && std::ranges::all_of(m.All("mean"), [&](Value other) {
               return AxisOf(m, other) == AxisOf(m, v);
             });
    });
  };
  const Term centred = Term::Of<Sub>({x, mean(x)});
  const Term two = Term::Any().Where([](const Match& m, Value v) { return ScalarOf(m, v) == 2; });
  const Term squares =
      Term::Either({Term::Of<Pow>({centred, two}), Term::Of<Mul>({centred, centred})});
  const Term epsilon = Term::Any("epsilon").Where(
      [](const Match& m, Value v) { return ScalarOf(m, v).has_value(); });
  const Term unit = Term::Of<Div>(
      {centred, Term::Of<Sqrt>({Term::Of<Add>({mean(squares), epsilon}).AnyOrder()})});
  const Term scaled =
      Term::Of<Mul>({Term::Previous(), Term::Any("scale").Where(IsAlongTheAxis)}).AnyOrder();
  const Term shifted =
      Term::Of<Add>({Term::Previous(), Term::Any("bias").Where(IsAlongTheAxis)}).AnyOrder();
  registry.AddPattern({.name = "layer_norm",
                       .priority = kRebuildPriority,
                       .term = unit.Then(Term::Optional(scaled.Then(Term::Optional(shifted)))),
                       .rewrite = Rebuild});

  // This comes second, because a layer norm holds an RMS norm of its centred values.
  const Term mean_square =
      mean(Term::Either({Term::Of<Pow>({x, two}), Term::Of<Mul>({x, x})}))
          .Where([](const Match& m, Value v) { return AxisOf(m, v) == m.type(v).rank() - 1; });
  const Term root = Term::Of<Sqrt>({Term::Of<Add>({mean_square, epsilon}).AnyOrder()});
  const Term one = Term::Any().Where([](const Match& m, Value v) { return ScalarOf(m, v) == 1; });
  const Term divided = Term::Either(
      {Term::Of<Div>({x, root}), Term::Of<Mul>({x, Term::Of<Div>({one, root})}).AnyOrder()});
  registry.AddPattern({.name = "rms_norm",
                       .priority = kRebuildPriority - 1,
                       .term = divided.Then(Term::Optional(scaled)),
                       .rewrite = [](const Match& m, Rewriter& r) {
                         std::vector<Value> inputs = m.All("scale");
                         inputs.insert(inputs.begin(), m["x"]);
                         return r.Add(RmsNorm{*ScalarOf(m, m["epsilon"])}, inputs);
                       }});
}

}  // namespace oarlock::internal
