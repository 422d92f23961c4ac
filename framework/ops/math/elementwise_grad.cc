// The gradients of ops that broadcast.

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/math/logic.h"

namespace oarlock {
namespace internal {
namespace {

// 0 where `mask` holds, and else x.
Value Unless(GradBuilder& g, Value mask, Value x) {
  return g.Add(Where{}, {mask, Like(g, x, 0), x});
}

// How the result changes with one operand.
Value PowSlope(GradBuilder& g, int operand) {
  const Value base = g.in(0);
  const Value exponent = g.in(1);
  const Value zero = Like(g, base, 0);
  if (operand == 0) {
    const Value lower = g.Add(Pow{}, {base, g.Add(Scale{.bias = -1}, {exponent})});
    return Unless(g, g.Add(Equal{}, {exponent, zero}), g.Add(Mul{}, {exponent, lower}));
  }
  const Value flat =
      g.Add(BitwiseAnd{}, {g.Add(Equal{}, {base, zero}), g.Add(GreaterEqual{}, {exponent, zero})});
  return Unless(g, flat, g.Add(Mul{}, {g.out(0), g.Add(Log{}, {base})}));
}

// All for the operand that wins, and a half for each on a tie. The other gets 0 even of an
// infinity.
Value ExtremeShare(GradBuilder& g, bool max, int operand) {
  const std::vector<Value> pair = {g.in(operand), g.in(1 - operand)};
  const Value dz = g.dout(0);
  const Value share = g.Add(Where{}, {g.Add(Equal{}, pair), g.Add(Scale{0.5}, {dz}), dz});
  return Unless(g, g.Add(max ? Op(Less{}) : Op(Greater{}), pair), share);
}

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
      // The slope comes first, as in PyTorch. The upstream gradient times the quotient may overflow
      // where the result does not.
      return g.Add(Scale{-1}, {times(g.Add(Div{}, {g.out(0), g.in(1)}))});
    case kPow:
      return times(PowSlope(g, operand));
    default:
      return sum(ExtremeShare(g, kind == kMax, operand));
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
  internal::SetAll(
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
    const Value zero = internal::Like(g, g.out(0), 0);
    std::vector<Value> operands = {g.in(0), zero, zero};
    operands[side] = g.dout(0);
    g.Set(side, internal::SumTo(g, g.Add(Where{}, operands), g.inputs()[side].dims));
  }
}

}  // namespace oarlock
