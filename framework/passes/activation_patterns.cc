// Rebuilds gelu, swish and hard_swish from the arithmetic that exporters write for them.

#include <cmath>
#include <numbers>

#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock::internal {
namespace {

// Exporters round their constants to about six digits, so a constant need only be near the exact
// one.
bool Near(const Match& m, Value value, double given, double exact) {
  return std::abs(given - exact) <=
         (m.type(value).dtype == DType::kF64 ? 1e-14 : 3e-6) * std::abs(exact);
}

Term Number(double exact) {
  return Term::Any().Where([exact](const Match& m, Value v) {
    const std::optional<double> given = ScalarOf(m, v);
    return given && IsFloat(m.type(v).dtype) && Near(m, v, *given, exact);
  });
}

// Matches the activation T of x, with these two parameters.
template <class T>
Term With(const Term& x, double alpha, double beta) {
  return Term::Of<T>({x}).Where([=](const Match& m, Value v) {
    const Unary function = m.op(v).As<T>().Function();
    return Near(m, v, function.alpha, alpha) && Near(m, v, function.beta, beta);
  });
}

Term Product(const Term& a, const Term& b) { return Term::Of<Mul>({a, b}).AnyOrder(); }

Term Times(const Term& x, double factor) {
  return Term::Either({Product(x, Number(factor)), Term::Of<Div>({x, Number(1 / factor)}),
                       With<Scale>(x, factor, 0)});
}

Term Plus(const Term& x, double term) {
  return Term::Either({Term::Of<Add>({x, Number(term)}).AnyOrder(), With<Scale>(x, 1, term)});
}

// Matches a * b * factor, grouped in any way.
Term ScaledProduct(const Term& a, const Term& b, double factor) {
  return Term::Either(
      {Times(Product(a, b), factor), Product(Times(a, factor), b), Product(a, Times(b, factor))});
}

}  // namespace

void RegisterActivationPatterns(Registry& registry) {
  const Term x = Term::Any("x");
  const auto add = [&](const char* name, const Term& term,
                       const std::function<Op(const Match&)>& make) {
    registry.AddPattern(
        {.name = name,
         .priority = kRebuildPriority,
         .term = term,
         .rewrite = [make](const Match& m, Rewriter& r) { return r.Add(make(m), {m["x"]}); }});
  };

  const Term erf = Term::Of<Erf>({Times(x, 1 / std::numbers::sqrt2)});
  const Term cube =
      Term::Either({Term::Of<Pow>({x, Number(3)}), Product(x, Term::Of<Mul>({x, x}))});
  const Term cubic = Term::Of<Add>({x, Times(cube, 0.044715)}).AnyOrder();
  const Term tanh = Term::Of<Tanh>({Times(cubic, std::sqrt(2 / std::numbers::pi))}).As("tanh");
  add("gelu", ScaledProduct(x, Plus(Term::Either({erf, tanh}), 1), 0.5),
      [](const Match& m) { return Gelu{.approximate = !m.All("tanh").empty()}; });

  const Term beta =
      Term::Any("beta").Where([](const Match& m, Value v) { return ScalarOf(m, v).has_value(); });
  add("swish", Product(x, Term::Of<Sigmoid>({Term::Either({x, Product(x, beta)})})),
      [](const Match& m) { return Swish{m.All("beta").empty() ? 1 : *ScalarOf(m, m["beta"])}; });

  const Term ramp = Term::Either({With<Clip>(Plus(x, 3), 0, 6), Term::Of<Relu6>({Plus(x, 3)})});
  add("hard_swish",
      Term::Either(
          {Product(x, With<HardSigmoid>(x, 1.0 / 6, 0.5)), ScaledProduct(x, ramp, 1.0 / 6)}),
      [](const Match&) { return HardSwish{}; });
}

}  // namespace oarlock::internal
