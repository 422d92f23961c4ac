#include "oarlock/framework/passes/steps.h"

#include "oarlock/framework/ops/quantized/quantize.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock::internal {
namespace {

bool HasDimsOfHead(const Match& m, Value value) {
  return m.type(value).dims == m.type(m["head"]).dims;
}

Term PerTensor(const Term& term) {
  return term.Where(IsPerTensor, "it needs 8 bits, and one constant scale and zero point");
}

// Writes a quantize and the dequantize that follows it as post-ops on floats.
void AppendRounding(const Match& m, Value dequantize, std::vector<PostOp>& post_ops) {
  const Value quantize = m.inputs(dequantize)[0];
  const Quantization down = QuantizationOf(m, quantize);
  const Quantization up = QuantizationOf(m, dequantize);
  const double lowest = LowestStep(m, quantize);
  post_ops.insert(post_ops.end(),
                  {{Scale{1.0 / down.scale}},
                   {Round{}},
                   {Clip{lowest, lowest + 255}},
                   {Scale{up.scale, 1.0 * (down.zero_point - up.zero_point) * up.scale}}});
}

}  // namespace

Quantization QuantizationOf(const Match& m, Value value) {
  const std::vector<Value>& in = m.inputs(value);
  return {static_cast<float>(*ScalarOf(m, in[1])), static_cast<int>(*ScalarOf(m, in[2]))};
}

double LowestStep(const Match& m, Value quantize) {
  return (m.type(quantize).dtype == DType::kI8 ? -128 : 0) - QuantizationOf(m, quantize).zero_point;
}

bool IsPerTensor(const Match& m, Value value) {
  const std::vector<Value>& in = m.inputs(value);
  const std::optional<double> scale = ScalarOf(m, in[1]);
  return Is8Bit(m.type(in[2]).dtype) && ScalarOf(m, in[2]) && scale && *scale > 1e-15 &&
         *scale < 1e15;
}

Term DequantizedTensor() { return PerTensor(Term::Of<Dequantize>()).Shared(); }

Term QuantizedOperand() {
  return DequantizedTensor().Where(HasDimsOfHead, "the residual has another shape").As("residual");
}

Term MaybeQuantizedOperand() { return Term::Either({QuantizedOperand(), Term::Any()}); }

Term BinaryStep(const Term& op) {
  return op.As("step").Where(HasDimsOfHead, "its other operand makes the result larger");
}

Term PostOpStep(const Term& operand) {
  const std::vector<Term> operands = {Term::Previous(), operand};
  return Term::Either({Term::Of(NamesIn<ActivationOps>()).As("step"),
                       BinaryStep(Term::Of<Add, Sub, Mul, Div, Min, Max, Pow>(operands).AnyOrder()),
                       BinaryStep(Term::Of<Prelu>({Term::Previous(), Term::Any()}))});
}

Term QuantizeStep() { return PerTensor(Term::Of<Quantize>({Term::Previous()})).As("step"); }

Term RoundingStep() {
  return Term::Optional(PerTensor(Term::Of<Quantize>({Term::Previous()}))
                            .Then(PerTensor(Term::Of<Dequantize>({Term::Previous()})).As("step")));
}

Term RoundedSteps(const Term& operand) {
  return Term::Repeat(RoundingStep().Then(PostOpStep(operand)), 0, kLongestChain);
}

void AppendSteps(const Match& m, Value last, Epilogue& epilogue, std::vector<Value>& inputs) {
  std::vector<Value> residuals = m.All("residual");
  for (const Value step : m.All("step")) {
    const Op& op = m.op(step);
    const std::vector<Value>& in = m.inputs(step);
    if (op.TryAs<Dequantize>() != nullptr) {
      AppendRounding(m, step, epilogue.post_ops);
    } else if (op.TryAs<Quantize>() != nullptr) {
      epilogue.output = QuantizationOf(m, step);
      epilogue.output_dtype = m.type(step).dtype;
    } else if (in.size() == 1) {
      epilogue.post_ops.push_back({op});
    } else {
      const bool reversed = in[0] != last;
      const Value operand = in[reversed ? 0 : 1];
      const bool residual = !residuals.empty() && operand == residuals[0];
      if (residual) residuals.erase(residuals.begin());
      epilogue.post_ops.push_back(
          {op, reversed, residual ? std::optional(QuantizationOf(m, operand)) : std::nullopt});
      inputs.push_back(residual ? m.inputs(operand)[0] : operand);
    }
    last = step;
  }
}

}  // namespace oarlock::internal
