// Rebuilds layer_norm from (x - mean) / sqrt(variance + epsilon), with the scale and the bias that
// follow, and rms_norm from x / sqrt(mean(x * x) + epsilon), with its scale. It also rebuilds
// group_norm from an instance norm between two reshapes.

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

// Matches what PyTorch exports for a group norm: an instance norm of [N, groups, the rest] that
// neither scales nor shifts, and then a scale and a bias for each channel.
void AddGroupNormPattern(Registry& registry) {
  const auto all = [](double number) {
    return Term::Any().Where([=](const Match& m, Value v) {
      return IsConstant(m, v) &&
             std::ranges::all_of(ValuesOf(m, v), [=](double value) { return value == number; });
    });
  };
  const auto has_groups = [](const Match& m, Value v) {
    const Dims& x = m.type(m["x"]).dims;
    const Dims& rows = m.type(m["norm"]).dims;
    return x.size() > 2 && m.type(v).dims == x && rows[0] == x[0] && x[1] > 0 &&
           rows[1] == m.op(m["norm"]).As<GroupNorm>().groups && x[1] % rows[1] == 0;
  };
  const auto with = [](const char* label) {
    const auto is_per_channel = [](const Match& m, Value v) {
      const Dims& dims = m.type(v).dims;
      return NumElements(dims) == dims[1] && dims[1] == m.type(m["x"]).dims[1];
    };
    return std::vector{Term::Previous(), Term::Any(label).Where(is_per_channel)};
  };
  const Term norm =
      Term::Of<GroupNorm>({Term::Of<Reshape>({Term::Any("x")}).Shared(), all(1), all(0)})
          .As("norm");
  const auto rewrite = [](const Match& m, Rewriter& r) {
    std::vector<Value> inputs = {m["x"]};
    for (const char* label : {"scale", "bias"}) {
      for (const Value v : m.All(label)) inputs.push_back(r.Add(Reshape{{-1}}, {v}));
    }
    return r.Add(m.op(m["norm"]), inputs);
  };
  const Term affine = Term::Of<Mul>(with("scale"))
                          .AnyOrder()
                          .Then(Term::Optional(Term::Of<Add>(with("bias")).AnyOrder()));
  registry.AddPattern(
      {.name = "group_norm",
       .priority = kRebuildPriority,
       .term = Term::Of<Reshape>({norm}).Where(has_groups).Then(Term::Optional(affine)),
       .rewrite = rewrite});
}

}  // namespace

void RegisterNormPatterns(Registry& registry) {
  AddGroupNormPattern(registry);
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
