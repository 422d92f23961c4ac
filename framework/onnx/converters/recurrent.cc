// Converts RNN, GRU and LSTM by unrolling them over the length of the input. Their inputs are: 0 x,
// 1 input weights, 2 recurrent weights, 3 biases, 4 sequence lengths, 5 initial hidden state, 6
// initial cell state, and 7 peephole weights.

#include <array>
#include <string>
#include <vector>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// Unrolling takes planning time and memory for each step, so the number of steps is limited.
constexpr int64_t kMaxSteps = 1 << 14;

// Unrolls one direction of a recurrent node.
class Cell {
 public:
  Cell(OnnxNode& n, int direction, const std::vector<std::string>& activations)
      : n_(n),
        direction_(direction),
        hidden_(n.dim(2, 2)),
        gates_(GatesOf(n)),
        activations_(activations) {}

  static int GatesOf(const OnnxNode& n) {
    return n.def().op_type == "LSTM" ? 4 : n.def().op_type == "GRU" ? 3 : 1;
  }

  // Takes x as [steps, batch, inputs], and returns the hidden states as [steps, 1, batch, hidden].
  Value Run(Value x, bool backwards) {
    const Dims& dims = n_.type(x).dims;
    const Dims shape = {dims[1], hidden_};
    const Value bias =
        n_.has(3) ? ForDirection(n_.in(3)) : n_.Full(n_.dtype(), {2 * gates_ * hidden_}, 0);
    const Value inputs = n_(Add{}, n_(Matmul{.transpose_y = true}, x, ForDirection(n_.in(1))),
                            Gates(bias, 0, gates_));
    weights_ = n_(Transpose{}, ForDirection(n_.in(2)));
    bias_ = Gates(bias, gates_, 2 * gates_);
    for (const size_t i : {0, 1}) {
      state_[i] = n_.has(5 + i) ? ForDirection(n_.in(5 + i), n_.Get("layout", 0))
                                : n_.Full(n_.dtype(), shape, 0);
    }
    std::vector<Value> outputs(dims[0]);
    for (int64_t step = 0; step < dims[0]; ++step) {
      const int64_t t = backwards ? dims[0] - 1 - step : step;
      const Value time = n_.Scalar(DType::kI32, static_cast<double>(t));
      const State before = state_;
      Advance(n_(Gather{}, inputs, time));
      Value output = state_[0];
      // Past the end of its sequence, a sample outputs zeros and keeps its state.
      if (n_.has(4)) {
        const Value within = n_(Less{}, time, n_.Reshaped(n_.in(4), {dims[1], 1}));
        output = n_(Where{}, within, output, n_.Like(output, 0));
        for (const size_t i : {0, 1}) state_[i] = n_(Where{}, within, state_[i], before[i]);
      }
      outputs[t] = n_.Reshaped(output, Concatenate({1, 1}, shape));
    }
    return outputs.empty() ? n_.Full(n_.dtype(), Concatenate({0, 1}, shape), 0)
                           : n_(Concat{}, outputs);
  }

  Value state(size_t i) const { return state_[i]; }

 private:
  // The hidden state and the cell state, which only an LSTM uses.
  using State = std::array<Value, 2>;

  // Returns this direction's slice of an input that has one for each direction along `axis`.
  Value ForDirection(Value all, int axis = 0) {
    return n_(Gather{axis}, all, n_.Scalar(DType::kI64, direction_));
  }
  // Returns the gates [first, last) of a value whose last axis holds all gates side by side.
  Value Gates(Value all, int first, int last) {
    return n_.Sliced(all, -1, first * hidden_, last * hidden_);
  }
  Value Gate(Value all, int gate) { return Gates(all, gate, gate + 1); }

  // Applies the direction's activation number `which`. The clip does not apply to the third, which
  // an LSTM uses on its cell state.
  Value Activate(size_t which, Value x) {
    if (n_.HasAttribute("clip") && which < 2)
      x = n_(Clip{-n_.Get<double>("clip"), n_.Get<double>("clip")}, x);
    const std::string& name = activations_[which];
    if (name != "Sigmoid" && name != "Tanh" && name != "Relu")
      Fail(ErrorCode::kUnsupported, "the activation ", Quoted(name));
    return n_(name == "Sigmoid" ? Op(Sigmoid{}) : name == "Tanh" ? Op(Tanh{}) : Op(Relu{}), x);
  }

  // Returns the hidden state's contribution to the gates [first, last), including its bias.
  Value Recurrence(Value hidden, int first, int last) {
    return n_(Add{}, n_(Matmul{}, hidden, Gates(weights_, first, last)), Gates(bias_, first, last));
  }

  // Advances the state by one step. `input` is that step's x times the input weights, plus their
  // bias.
  void Advance(Value input) {
    auto& [hidden, cell] = state_;
    // A GRU's gates are update, reset and candidate. The last depends on the reset gate, so it is
    // computed apart.
    const int joint_gates = gates_ == 3 ? 2 : gates_;
    const Value sums = n_(Add{}, Recurrence(hidden, 0, joint_gates), Gates(input, 0, joint_gates));
    if (gates_ == 1) {
      hidden = Activate(0, sums);
    } else if (gates_ == 3) {
      const Value gates = Activate(0, sums);
      const Value past = n_.Get("linear_before_reset", false)
                             ? n_(Mul{}, Gate(gates, 1), Recurrence(hidden, 2, 3))
                             : Recurrence(n_(Mul{}, Gate(gates, 1), hidden), 2, 3);
      const Value candidate = Activate(1, n_(Add{}, Gate(input, 2), past));
      hidden = n_(Add{}, candidate, n_(Mul{}, Gate(gates, 0), n_(Sub{}, hidden, candidate)));
    } else {
      // An LSTM's gates are in ONNX's order: input (0), output (1), forget (2) and cell candidate
      // (3). The peepholes read the current cell state, which for the output gate is the new one.
      const auto gate = [&](int which) {
        const Value sum = Gate(sums, which);
        return Activate(
            0, n_.has(7) ? n_(Add{}, sum, n_(Mul{}, state_[1], Gate(ForDirection(n_.in(7)), which)))
                         : sum);
      };
      const Value kept = n_(Mul{}, gate(2), cell);
      cell = n_(Add{}, kept, n_(Mul{}, gate(0), Activate(1, Gate(sums, 3))));
      hidden = n_(Mul{}, gate(1), Activate(2, cell));
    }
  }

  OnnxNode& n_;
  int direction_;
  int64_t hidden_;
  int gates_;
  std::vector<std::string> activations_;
  Value weights_;
  Value bias_;
  State state_;
};

Value ConvertRecurrent(OnnxNode& n) {
  const std::string direction = n.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == "bidirectional" ? 2 : 1;
  const int gates = Cell::GatesOf(n);
  const int64_t hidden = n.dim(2, 2);
  OARLOCK_ENFORCE(n.rank() == 3 && n.dims(1) == Dims({directions, gates * hidden, n.dim(0, 2)}) &&
                      n.dims(2) == Dims({directions, gates * hidden, hidden}) &&
                      (!n.has(3) || n.dims(3) == Dims({directions, 2 * gates * hidden})),
                  "the weights or the bias do not fit ", directions, " directions of ", hidden,
                  " units");
  const bool batch_first = n.Get("layout", false);
  const Value x = batch_first ? n(Transpose{{1, 0, 2}}, n.in(0)) : n.in(0);
  OARLOCK_ENFORCE(n.type(x).dims[0] <= kMaxSteps, "the sequence has more than ", kMaxSteps,
                  " steps");

  const std::vector<std::string> defaults = Split(gates == 4   ? "Sigmoid,Tanh,Tanh"
                                                  : gates == 3 ? "Sigmoid,Tanh"
                                                               : "Tanh",
                                                  ',');
  const std::vector<std::string> given = Split(n.Get<std::string>("activations"), ',');
  OARLOCK_ENFORCE(given.empty() || given.size() >= directions * defaults.size(),
                  "'activations' is too short");
  std::array<std::vector<Value>, 3> outputs;
  for (int d = 0; d < directions; ++d) {
    Cell cell(n, d,
              given.empty() ? defaults
                            : std::vector(given.begin() + d * std::ssize(defaults), given.end()));
    outputs[0].push_back(cell.Run(x, d == 1 || direction == "reverse"));
    for (const size_t i : {0, 1})
      outputs[1 + i].push_back(n(Unsqueeze{{batch_first}}, cell.state(i)));
  }
  for (const size_t i : {1, 2}) n.Set(i, n(Concat{batch_first}, outputs[i]));
  const Value y = n(Concat{1}, outputs[0]);
  return batch_first ? n(Transpose{{2, 0, 1, 3}}, y) : y;
}

}  // namespace

Converters RecurrentConverters() {
  return {
      {"GRU", InF32<ConvertRecurrent>},
      {"LSTM", InF32<ConvertRecurrent>},
      {"RNN", InF32<ConvertRecurrent>},
  };
}

}  // namespace oarlock::internal
