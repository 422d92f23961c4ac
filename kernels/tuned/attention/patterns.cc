// Defines the patterns that recognise attention and rotary embeddings, as PyTorch's two exporters
// and ONNX's own ops spell them.

#include <cmath>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/terms.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/ops.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// Attention must claim its matmuls before the patterns of priority 10 to 30 fuse post-ops into
// them.
constexpr int kAttentionPriority = 100;

bool IsF32(const Match& m, Value value) { return m.type(value).dtype == DType::kF32; }

Term Scalar(double number) {
  return Term::Any().Where([=](const Match& m, Value v) { return ScalarOf(m, v) == number; });
}

// Returns whether the value is a constant scalar that is neither tiny nor huge, so that the
// attention kernel can apply it to the keys or the queries instead of the scores.
bool IsModerateScalar(const Match& m, Value value) {
  const double size = std::abs(ScalarOf(m, value).value_or(0));
  return size > 1e-6 && size < 1e6;
}

Value RewriteAttention(const Match& m, Rewriter& r) {
  Attention op{.zeroes_nan = !m.All("zeroed").empty()};
  for (const Value scaled : m.All("scaled")) {
    const std::vector<Value>& in = m.inputs(scaled);
    const double factor = *ScalarOf(m, in[IsModerateScalar(m, in[1]) ? 1 : 0]);
    op.scale *= m.op(scaled).TryAs<Div>() != nullptr ? 1 / factor : factor;
  }
  const auto operand = [&](const std::string& label) {
    const std::vector<Value> view = m.All(label + " view");
    return view.empty() ? m[label] : r.Add(m.op(view[0]), {m[label]});
  };
  std::vector<Value> inputs = {operand("queries"), operand("keys"), m["values"]};
  for (const Value mask : m.All("mask")) inputs.push_back(mask);
  return r.Add(op, inputs);
}

// Matches matmul, an optional scale, an optional mask, softmax and matmul. The queries and the keys
// may each be scaled too, before or after a transpose.
Term AttentionTerm() {
  const Term previous = Term::Previous();
  const auto scaled = [](const Term& x) {
    const Term factor = Term::Any().Where(IsModerateScalar);
    return Term::Either({Term::Of<Mul>({x, factor}).AnyOrder().As("scaled"),
                         Term::Of<Div>({x, factor}).As("scaled")});
  };
  const auto operand = [&](const std::string& label) {
    const Term x =
        Term::Any(label).Where([](const Match& m, Value v) { return !IsConstant(m, v); });
    return Term::Either({scaled(x), Term::Of<Transpose>({scaled(x)}).As(label + " view"), x});
  };
  const Term scores =
      Term::Of<Matmul>({operand("queries"), operand("keys")})
          .As("scores")
          .Where([](const Match& m, Value v) { return IsF32(m, v) && m.type(v).rank() > 2; });
  const Term masked = Term::Of<Add>({previous, Term::Any("mask")}).AnyOrder();
  const Term softmax = Term::Of<Softmax>({previous}).Where([](const Match& m, Value v) {
    const int rank = m.type(v).rank();
    return m.type(v) == m.type(m["scores"]) &&
           NormalizeAxis(m.op(v).As<Softmax>().axis, rank) == rank - 1;
  });
  return scores.Then(Term::Optional(scaled(previous)))
      .Then(Term::Optional(masked))
      .Then(softmax)
      .Then(Term::Optional(Term::Of<ZeroNan>({previous}).As("zeroed")))
      .Then(Term::Of<Matmul>({previous, Term::Any("values")}));
}

// Matches [batch, heads, length, size] with each head repeated, by way of a new axis that is
// expanded.
Term RepeatedHeads(const std::string& label) {
  const auto repeats_heads = [label](const Match& m, Value v) {
    const Dims& x = m.type(m[label]).dims;
    const Value expanded = m.inputs(v)[0];
    const Dims& all = m.type(expanded).dims;
    return x.size() == 4 && all.size() == 5 &&
           m.type(m.inputs(expanded)[0]).dims == Dims{x[0], x[1], 1, x[2], x[3]} &&
           all == Dims{x[0], x[1], all[2], x[2], x[3]} &&
           m.type(v).dims == Dims{x[0], x[1] * all[2], x[2], x[3]};
  };
  const Term widened = Term::Of<Unsqueeze, Reshape>({Term::Any(label)}).Shared();
  return Term::Of<Reshape>({Term::Of<Expand>({widened}).As("expanded")}).Where(repeats_heads);
}

Term GroupedHeadsTerm() {
  const auto swaps_last_axes = [](const Match& m, Value v) {
    Dims order = OrderOf(m.op(v).As<Transpose>(), m.type(v).rank());
    if (order.size() >= 2) std::swap(order[order.size() - 2], order[order.size() - 1]);
    return order == Dims::Iota(order.size());
  };
  const Term keys = RepeatedHeads("keys").As("repeated");
  // The dynamo exporter merges the batch with the heads before it transposes, and parts them after.
  const auto merges = [](const Match& m, Value v) {
    const Dims& x = m.type(m["repeated"]).dims;
    return m.type(v).dims == Dims{x[0] * x[1], x[2], x[3]};
  };
  const auto parts = [](const Match& m, Value v) {
    const Dims& x = m.type(m["repeated"]).dims;
    return m.type(v).dims == Dims{x[0], x[1], x[3], x[2]};
  };
  const auto transposed = [&](const Term& x) {
    return Term::Of<Transpose>({x}).Where(swaps_last_axes);
  };
  const Term transposed_keys = Term::Either(
      {transposed(keys),
       Term::Of<Reshape>({transposed(Term::Of<Reshape>({keys}).Where(merges))}).Where(parts)});
  return Term::Of<Attention>({Term::Any(), transposed_keys, RepeatedHeads("values")})
      .As("attention")
      .Where([](const Match& m, Value v) {
        const std::vector<Value> expanded = m.All("expanded");
        const int64_t copies = m.type(expanded[0]).dims[2];
        return copies > 0 && copies == m.type(expanded[1]).dims[2] &&
               m.op(v).As<Attention>().group_size == 1;
      });
}

Value RewriteGroupedHeads(const Match& m, Rewriter& r) {
  Attention op = m.op(m["attention"]).As<Attention>();
  op.group_size = m.type(m["expanded"]).dims[2];
  std::vector<Value> inputs = m.inputs(m["attention"]);
  inputs[Attention::kKeys] = r.Add(Transpose{{0, 1, 3, 2}}, {m["keys"]});
  inputs[Attention::kValues] = m["values"];
  return r.Add(op, inputs);
}

// Matches x * cos + concat(-b, a) * sin, where a and b are the halves of x's last axis.
Term RotaryTerm() {
  const Term x = Term::Any("x").Where(IsF32);
  const auto half = [&](int which) {
    return Term::Of<Slice>({x}).Where([which](const Match& m, Value v) {
      Dims dims = m.type(m["x"]).dims;
      if (dims.empty() || dims.back() % 2 != 0) return false;
      const Selection taken = SelectionOf(m.op(v).As<Slice>(), dims);
      Dims starts = Dims::Filled(dims.size(), 0);
      dims[dims.size() - 1] /= 2;
      starts[dims.size() - 1] = which * dims.back();
      return taken.counts == dims && taken.starts == starts && AllOnes(taken.steps);
    });
  };
  const Term turned = Term::Of<Concat>({Term::Of<Mul>({half(1), Scalar(-1)}).AnyOrder(), half(0)})
                          .Where([](const Match& m, Value v) {
                            return m.inputs(v).size() == 2 && m.type(v) == m.type(m["x"]);
                          });
  const auto fits = [](const Match& m, Value v) {
    const Dims& dims = m.type(m["x"]).dims;
    return m.type(v).dims == dims && m.type(m["cos"]).dims.back() == dims.back() &&
           m.type(m["sin"]).dims.back() == dims.back();
  };
  return Term::Of<Add>({Term::Of<Mul>({turned, Term::Any("sin")}).AnyOrder(),
                        Term::Of<Mul>({x, Term::Any("cos")}).AnyOrder()})
      .AnyOrder()
      .Where(fits);
}

}  // namespace

void RegisterAttentionPatterns(Registry& registry) {
  const std::string backend(kTunedBackend);
  registry.AddPattern(
      {.name = "rotary",
       .backend = backend,
       .priority = kRebuildPriority,
       .term = RotaryTerm(),
       .rewrite = [](const Match& m,
                     Rewriter& r) { return r.Add(Rotary{}, {m["x"], m["cos"], m["sin"]}); },
       .before_views_move = true});
  const Term x = Term::Any("x").Where(IsF32);
  registry.AddPattern(
      {.name = "zero_nan",
       .backend = backend,
       .priority = kAttentionPriority + 1,
       .term = Term::Of<Where>({Term::Of<NotEqual>({x, x}), Scalar(0), x}),
       .rewrite = [](const Match& m, Rewriter& r) { return r.Add(ZeroNan{}, {m["x"]}); }});
  registry.AddPattern(
      {"attention", backend, kAttentionPriority, AttentionTerm(), {}, RewriteAttention});
  registry.AddPattern({"grouped_heads",
                       backend,
                       kAttentionPriority - 1,
                       GroupedHeadsTerm(),
                       {},
                       RewriteGroupedHeads});
}

}  // namespace oarlock::internal::kernels::tuned
