// Implements the attributes and the type inference of Recurrent.

#include "oarlock/framework/ops/nn/recurrent.h"

#include <array>

namespace oarlock::internal {

std::span<const EnumName<Cell>> NamesOf(Cell) {
  static constexpr auto kNames = std::to_array<EnumName<Cell>>(
      {{"rnn", Cell::kRnn}, {"gru", Cell::kGru}, {"lstm", Cell::kLstm}});
  return kNames;
}

std::span<const EnumName<Direction>> NamesOf(Direction) {
  using enum Direction;
  static constexpr auto kNames = std::to_array<EnumName<Direction>>(
      {{"forward", kForward}, {"reverse", kReverse}, {"bidirectional", kBidirectional}});
  return kNames;
}

GateFunction Recurrent::Function(int d, int which) const {
  if (!functions.empty()) return functions[d * functions_per_direction() + which];
  const bool is_gate = which == 0 && cell != Cell::kRnn;
  return {is_gate ? GateFunction::Kind::kSigmoid : GateFunction::Kind::kTanh};
}

void Recurrent::Attributes(AttributeVisitor& v) {
  v("cell", cell);
  v("direction", direction);
  v("clip", clip);
  v("has_peepholes", has_peepholes);
  v("couples_gates", couples_gates);
  v("linear_before_reset", linear_before_reset);
  if (v.key() == nullptr) return;
  for (const auto& [kind, alpha, beta] : functions) v.key()->Add(kind, alpha, beta);
}

std::vector<TensorType> Recurrent::Infer(const Inputs& in) const {
  OARLOCK_ENFORCE(in[kX].rank() == 3 && in[kWeights].rank() == 3,
                  "x and the weights must have rank 3");
  OARLOCK_ENFORCE(
      functions.empty() || std::ssize(functions) == directions() * functions_per_direction(),
      "each direction needs ", functions_per_direction(), " functions");
  OARLOCK_ENFORCE(in.size() >= lengths_input() && in.size() <= lengths_input() + 1,
                  "the number of inputs does not fit has_peepholes");
  const Dims& x = in[kX].dims;
  const int64_t units = in[kWeights].dims[2];
  const int64_t rows = NumElements({gates(), units});
  const DType dtype = in[kX].dtype;
  const auto require = [&](int input, std::string_view what, const TensorType& type) {
    OARLOCK_ENFORCE(input >= in.size() || in[input] == type, what, " must be ", type, ", not ",
                    in[input]);
  };
  const TensorType state{dtype, {directions(), x[1], units}};
  require(kInputWeights, "the input weights", {dtype, {directions(), rows, x[2]}});
  require(kWeights, "the recurrent weights", {dtype, {directions(), rows, units}});
  require(kBiases, "the biases", {dtype, {directions(), 2 * rows}});
  require(kHidden, "the hidden state", state);
  require(kCell, "the cell state", state);
  if (has_peepholes) require(kPeepholes, "the peepholes", {dtype, {directions(), 3 * units}});
  require(lengths_input(), "the lengths", {DType::kI32, {x[1]}});
  return {{dtype, Concatenate({x[0]}, state.dims)}, state, state};
}

}  // namespace oarlock::internal
