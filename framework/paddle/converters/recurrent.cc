// Converts the op behind paddle.nn.LSTM, GRU and SimpleRNN. Its inputs are x, the optional lengths,
// the first states, the input and recurrent weights of each layer and direction, and then their
// biases.

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/paddle/converters/converters.h"

namespace oarlock::internal::paddle {
namespace {

Recurrent RecurrentOf(const ImportedNode& n) {
  const std::string mode = n.Choice("mode", {"LSTM", "GRU", "RNN_TANH", "RNN_RELU"});
  Recurrent op{
      .cell = mode == "LSTM"  ? Cell::kLstm
              : mode == "GRU" ? Cell::kGru
                              : Cell::kRnn,
      .direction = n.Get("is_bidirec", false) ? Direction::kBidirectional : Direction::kForward,
      .linear_before_reset = mode == "GRU"};
  if (mode == "RNN_RELU") op.functions.assign(op.directions(), {GateFunction::Kind::kRelu});
  return op;
}

// Paddle orders an LSTM's gates as input, forget, candidate and output, and a GRU's as reset,
// update and candidate.
Value InOnnxOrder(ImportedNode& n, const Recurrent& op, size_t input) {
  const int64_t units = n.dim(input, 0) / op.gates();
  std::vector<Value> gates;
  for (const int64_t gate : op.cell == Cell::kLstm  ? Dims{0, 3, 1, 2}
                            : op.cell == Cell::kGru ? Dims{1, 0, 2}
                                                    : Dims{0})
    gates.push_back(n.Sliced(n.in(input), 0, gate * units, (gate + 1) * units));
  return n(Concat{}, gates);
}

Value ConvertRnn(ImportedNode& n) {
  const Recurrent op = RecurrentOf(n);
  const int64_t directions = op.directions();
  const int64_t layers = n.Get("num_layers", 1);
  const int64_t states = op.cell == Cell::kLstm ? 2 : 1;
  const int64_t weights = 2 + states;
  const int64_t biases = weights + 2 * layers * directions;
  OARLOCK_ENFORCE(layers > 0 && n.num_inputs() == biases + 2 * layers * directions,
                  "its states and weights do not fit ", layers, " layers");
  Value x = n.in(0);
  std::vector<std::vector<Value>> last(states);
  for (int64_t layer = 0; layer < layers; ++layer) {
    const auto stacked = [&](int64_t first) {
      std::vector<Value> parts(directions);
      for (int64_t d = 0; d < directions; ++d)
        parts[d] = InOnnxOrder(n, op, first + 2 * (layer * directions + d));
      return n(Stack{}, parts);
    };
    const auto state = [&](int64_t which) {
      return n.Sliced(n.in(2 + which), 0, layer * directions, (layer + 1) * directions);
    };
    std::vector<Value> inputs = {x,
                                 stacked(weights),
                                 stacked(weights + 1),
                                 n(Concat{1}, {stacked(biases), stacked(biases + 1)}),
                                 state(0),
                                 state(states - 1)};
    if (n.has(1)) inputs.push_back(n.As(DType::kI32, n.in(1)));
    const std::vector<Value> outputs = n.builder().AddMany(op, inputs);
    const Dims dims = n.type(outputs[0]).dims;
    x = n.Reshaped(MoveAxis(n, outputs[0], 1, 2), {dims[0], dims[2], dims[1] * dims[3]});
    for (int64_t i = 0; i < states; ++i) last[i].push_back(outputs[1 + i]);
  }
  for (int64_t i = 0; i < states; ++i) n.Set(1 + i, n(Concat{}, last[i]));
  return x;
}

}  // namespace

Signatures RecurrentSignatures() {
  return {{"rnn", "rnn", InF32<ConvertRnn>, "Input *PreState *WeightList SequenceLength",
           "Out - State"}};
}

}  // namespace oarlock::internal::paddle
