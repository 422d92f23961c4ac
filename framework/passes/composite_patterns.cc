#include <cmath>

#include "oarlock/framework/ops/composite.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock::internal {
namespace {

// Around the priorities of fusion into a product, which are from 10 to 30.
constexpr int kAttentionPriority = 100;
constexpr int kChainPriority = 5;

// A smaller tensor stays in the first cache from one op to the next anyway.
constexpr int64_t kLeastChained = 1 << 13;
constexpr int kLongestChain = 32;

bool IsModestScalar(const Match& m, Value value) {
  const double size = std::abs(ScalarOf(m, value).value_or(0));
  return size > 1e-6 && size < 1e6;
}

Value RewriteAttention(const Match& m, Rewriter& r) {
  Attention op;
  for (const Value scaled : m.All("scaled")) {
    const std::vector<Value>& in = m.inputs(scaled);
    const double factor = *ScalarOf(m, in[IsModestScalar(m, in[1]) ? 1 : 0]);
    op.scale *= m.op(scaled).TryAs<Div>() != nullptr ? 1 / factor : factor;
  }
  std::vector<Value> inputs = {m["queries"], m["keys"], m["values"]};
  for (const Value mask : m.All("mask")) inputs.push_back(mask);
  return r.Add(op, inputs);
}

void AddAttentionPattern(Registry& registry) {
  const Term previous = Term::Previous();
  const auto scaled = [](const Term& x) {
    const Term factor = Term::Any().Where(IsModestScalar);
    return Term::Either({Term::Of<Mul>({x, factor}).AnyOrder().As("scaled"), Term::Of<Div>({x, factor}).As("scaled")});
  };
  const auto operand = [&](const char* label) {
    const Term x = Term::Any(label).Where([](const Match& m, Value v) { return !IsConstant(m, v); });
    return Term::Either({scaled(x), x});
  };
  const Term scores = Term::Of<Matmul>({operand("queries"), operand("keys")}).As("scores").Where([](const Match& m, Value v) {
    return m.type(v).dtype == DType::kF32 && m.type(v).rank() > 2;
  });
  const Term masked = Term::Of<Add>({previous, Term::Any("mask")}).AnyOrder();
  const Term softmax = Term::Of<Softmax>({previous}).Where([](const Match& m, Value v) {
    const int rank = m.type(v).rank();
    return m.type(v) == m.type(m["scores"]) && NormalizeAxis(m.op(v).As<Softmax>().axis, rank) == rank - 1;
  });
  registry.AddPattern({.name = "attention",
                       .priority = kAttentionPriority,
                       .term = scores.Then(Term::Optional(scaled(previous)))
                                   .Then(Term::Optional(masked))
                                   .Then(softmax)
                                   .Then(Term::Of<Matmul>({previous, Term::Any("values")})),
                       .rewrite = RewriteAttention});
}

Value RewriteChain(const Match& m, Rewriter& r) {
  Chain op;
  std::vector<Value> inputs = {m["x"]};
  Value last = inputs[0];
  for (const Value step : m.All("step")) {
    const std::vector<Value>& in = m.inputs(step);
    const bool reversed = in[0] != last;
    op.post_ops.push_back({m.op(step), reversed});
    if (in.size() == 2) inputs.push_back(in[reversed ? 0 : 1]);
    last = step;
  }
  return r.Add(op, inputs);
}

void AddChainPattern(Registry& registry) {
  const auto step = [](const Term& x) {
    const auto keeps_dims = [](const Match& m, Value v) { return m.type(v).dims == m.type(m["x"]).dims; };
    return Term::Either({Term::Of(NamesIn<ActivationOps>(), {x}).As("step"),
                         Term::Of(NamesIn<BinaryOps>(), {x, Term::Any()}).AnyOrder().As("step").Where(keeps_dims)});
  };
  const Term x = Term::Any("x").Where([](const Match& m, Value v) {
    return m.type(v).dtype == DType::kF32 && NumElements(m.type(v).dims) >= kLeastChained;
  });
  registry.AddPattern({.name = "elementwise_chain",
                       .priority = kChainPriority,
                       .term = step(x).Then(Term::Repeat(step(Term::Previous()), 1, kLongestChain)),
                       .rewrite = RewriteChain});
}

}  // namespace

void RegisterCompositePatterns(Registry& registry) {
  AddAttentionPattern(registry);
  AddChainPattern(registry);
}

}  // namespace oarlock::internal
