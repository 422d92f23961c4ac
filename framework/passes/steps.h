// The terms from which patterns build a chain of post-ops. They use three labels. "head" is the op
// that the chain follows, each "step" is an op after it, and "residual" is a dequantize whose 8-bit
// input a step reads as it is.

#ifndef OARLOCK_FRAMEWORK_PASSES_STEPS_H_
#define OARLOCK_FRAMEWORK_PASSES_STEPS_H_

#include <vector>

#include "oarlock/framework/core/pattern.h"
#include "oarlock/framework/ops/fused/fused.h"

namespace oarlock::internal {

// This is longer than any backend's own limit, so that `explain` shows the backend's reason.
inline constexpr int kLongestChain = 48;

// Says whether a quantize or a dequantize has 8 bits, and one constant scale and zero point.
bool IsPerTensor(const Match& m, Value value);
// Reads the scale and the zero point of such an op.
Quantization QuantizationOf(const Match& m, Value value);
// Returns the lowest value that a quantize can give, in steps of its scale from zero.
double LowestStep(const Match& m, Value quantize);

// Matches a per-tensor dequantize, which may have other readers.
Term DequantizedTensor();
// Matches such a dequantize of the head's shape as the residual.
Term QuantizedOperand();
// Matches that if it can, and otherwise any value.
Term MaybeQuantizedOperand();

// These match readers of the previous value.

// Makes a step of a binary op, which must keep the head's shape.
Term BinaryStep(const Term& op);
// Matches an activation, a binary op or a prelu. `operand` matches a binary op's other operand.
Term PostOpStep(const Term& operand = Term::Any());
// Matches a per-tensor quantize.
Term QuantizeStep();
// Matches a quantize and its dequantize, if they come next. Quantisation tools put those after
// every op.
Term RoundingStep();
// Matches any number of post-ops, each of which may follow a rounding.
Term RoundedSteps(const Term& operand);

// Adds the matched steps, which start from the value `last`, to the epilogue, and their operands to
// `inputs`.
void AppendSteps(const Match& m, Value last, Epilogue& epilogue, std::vector<Value>& inputs);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_STEPS_H_
