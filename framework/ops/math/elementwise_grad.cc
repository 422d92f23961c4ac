// Builds the gradients of the ops that broadcast: arithmetic, prelu and where.

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/math/logic.h"

namespace oarlock {
namespace internal {
namespace {

// Returns 0 where `mask` is true, and x elsewhere.
Value ZeroWhere(GradBuilder& g, Value mask, Value x) {
  return g.Add(Where{}, {mask, ScalarLike(g, x, 0), x});
}

// Returns the derivative of pow with respect to its base (operand 0) or its exponent (operand 1).
// It is set to 0 at the points where the function is constant, but the formula would give 0 * inf.
Value PowDerivative(GradBuilder& g, int operand) {
  const Value base = g.in(0);
  const Value exponent = g.in(1);
  const Value zero = ScalarLike(g, base, 0);
  if (operand == 0) {
    const Value lower = g.Add(Pow{}, {base, g.Add(Scale{.bias = -1}, {exponent})});
    return ZeroWhere(g, g.Add(Equal{}, {exponent, zero}), g.Add(Mul{}, {exponent, lower}));
  }
  const Value flat =
      g.Add(BitwiseAnd{}, {g.Add(Equal{}, {base, zero}), g.Add(GreaterEqual{}, {exponent, zero})});
  return ZeroWhere(g, flat, g.Add(Mul{}, {g.out(0), g.Add(Log{}, {base})}));
}

// Returns an operand's part of the upstream gradient of min or max: all of it where the operand
// wins, and half on a tie. The loser's zero is selected rather than multiplied, so that an infinite
// gradient gives no NaN.
Value MinMaxGrad(GradBuilder& g, bool max, int operand) {
  const std::vector<Value> pair = {g.in(operand), g.in(1 - operand)};
  const Value dz = g.dout(0);
  const Value share = g.Add(Where{}, {g.Add(Equal{}, pair), g.Add(Scale{0.5}, {dz}), dz});
  return ZeroWhere(g, g.Add(max ? Op(Less{}) : Op(Greater{}), pair), share);
}

// Returns the gradient of one operand, summed over the axes along which it was broadcast.
Value OperandGrad(BinaryKind kind, int operand, GradBuilder& g) {
  using enum BinaryKind;
  const Value dz = g.dout(0);
  const auto sum = [&](Value whole) { return SumTo(g, whole, g.inputs()[operand].dims); };
  const auto times = [&](Value slope) { return sum(g.Add(Mul{}, {dz, slope})); };
  switch (kind) {
    case kAdd:
      return sum(dz);
    case kSub:
      return operand == 0 ? sum(dz) : g.Add(Scale{-1}, {sum(dz)});
    case kMul:
      return times(g.in(1 - operand));
    case kDiv:
      if (operand == 0) return sum(g.Add(Div{}, {dz, g.in(1)}));
      // Divide the quotient by y first, as PyTorch does. The upstream gradient times the quotient
      // may overflow even where the final result does not.
      return g.Add(Scale{-1}, {times(g.Add(Div{}, {g.out(0), g.in(1)}))});
    case kPow:
      return times(PowDerivative(g, operand));
    default:
      return sum(MinMaxGrad(g, kind == kMax, operand));
  }
}

}  // namespace

void AddBinaryGrad(BinaryKind kind, GradBuilder& g) {
  for (const int operand : {0, 1}) {
    if (g.wants(operand)) g.Set(operand, OperandGrad(kind, operand, g));
  }
}

}  // namespace internal

void Prelu::Grad(GradBuilder& g) {
  internal::SetGradients(
      g, g.AddMany(PreluGrad{internal::WantedInputs(g, 2)}, {g.in(0), g.in(1), g.dout(0)}));
}

std::vector<TensorType> PreluGrad::Infer(const Inputs& in) const {
  OARLOCK_ENFORCE(in[0].rank() == in[1].rank(), "the slope must have the rank of x");
  internal::RequireUpstream(in[2], Prelu::Infer(in[0], in[1]));
  return {internal::IfWanted(wanted, 0, in[0]), internal::IfWanted(wanted, 1, in[1])};
}

void Where::Grad(GradBuilder& g) {
  for (const int side : {1, 2}) {
    if (!g.wants(side)) continue;
    const Value zero = internal::ScalarLike(g, g.out(0), 0);
    std::vector<Value> operands = {g.in(0), zero, zero};
    operands[side] = g.dout(0);
    g.Set(side, internal::SumTo(g, g.Add(Where{}, operands), g.inputs()[side].dims));
  }
}

}  // namespace oarlock
