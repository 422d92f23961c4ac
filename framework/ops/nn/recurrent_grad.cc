// Gives Recurrent a gradient, by unrolling it over the length of its input into ops that have one.

#include <array>

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/nn/recurrent.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// Unrolling takes planning time and memory for each step, so the number of steps is limited.
constexpr int64_t kMostUnrolledSteps = 1 << 14;

// Unrolls one direction.
class UnrolledCell {
 public:
  UnrolledCell(const Recurrent& op, LowerBuilder& b, int direction)
      : op_(op), b_(b), direction_(direction), units_(b.inputs()[Recurrent::kWeights].dims[2]) {}

  // Returns the op's outputs for this direction, whose axis has size 1 in each.
  std::array<Value, 3> Run() {
    const TensorType& x = b_.inputs()[Recurrent::kX];
    const Dims shape = {x.dims[1], units_};
    const Value biases = Own(Recurrent::kBiases);
    const Value product =
        Apply(Matmul{.transpose_y = true}, b_.in(Recurrent::kX), Own(Recurrent::kInputWeights));
    const Value inputs = Apply(Add{}, product, Gates(biases, 0, op_.gates()));
    weights_ = Apply(Transpose{}, Own(Recurrent::kWeights));
    biases_ = Gates(biases, op_.gates(), 2 * op_.gates());
    state_ = {Own(Recurrent::kHidden), Own(Recurrent::kCell)};

    std::vector<Value> outputs(x.dims[0]);
    for (int64_t step = 0; step < x.dims[0]; ++step) {
      const int64_t t = op_.runs_backwards(direction_) ? x.dims[0] - 1 - step : step;
      const Value time = b_.Constant(ScalarTensor(DType::kI32, static_cast<double>(t)));
      const std::array<Value, 2> before = state_;
      Advance(Apply(Gather{}, inputs, time));
      Value output = state_[0];
      if (b_.inputs().size() > op_.lengths_input()) {
        const Value within =
            Apply(Less{}, time, ReshapeTo(b_, b_.in(op_.lengths_input()), {x.dims[1], 1}));
        output = Apply(Where{}, within, output, ScalarLike(b_, output, 0));
        for (const size_t i : {0, 1}) state_[i] = Apply(Where{}, within, state_[i], before[i]);
      }
      outputs[t] = Apply(Unsqueeze{{0, 1}}, output);
    }
    return {outputs.empty() ? Filled(b_, {x.dtype, Concatenate({0, 1}, shape)}, 0)
                            : b_.Add(Concat{}, outputs),
            Apply(Unsqueeze{{0}}, state_[0]), Apply(Unsqueeze{{0}}, state_[1])};
  }

 private:
  template <class... Values>
  Value Apply(const Op& op, Values... inputs) {
    return b_.Add(op, {inputs...});
  }
  // Returns this direction's part of an input.
  Value Own(int input) {
    return Apply(Gather{}, b_.in(input), b_.Constant(ScalarTensor(DType::kI32, direction_)));
  }
  // Returns the gates [first, last) of a value whose last axis holds all gates side by side.
  Value Gates(Value all, int first, int last) {
    return Apply(Slice{{first * units_}, {last * units_}, {-1}}, all);
  }
  Value Gate(Value all, int gate) { return Gates(all, gate, gate + 1); }

  // The clip does not apply to the third function, which an LSTM uses on its cell state.
  Value Activate(int which, Value x) {
    using enum GateFunction::Kind;
    if (op_.clip > 0 && which < 2) x = Apply(Clip{-op_.clip, op_.clip}, x);
    const auto [kind, alpha, beta] = op_.Function(direction_, which);
    switch (kind) {
      case kSigmoid:
        return Apply(Sigmoid{}, x);
      case kTanh:
        return Apply(Tanh{}, x);
      case kRelu:
        return Apply(Relu{}, x);
      case kAffine:
        return Apply(Scale{alpha, beta}, x);
      case kLeakyRelu:
        return Apply(LeakyRelu{alpha}, x);
      case kThresholdedRelu:
        return Apply(Where{}, Apply(Less{}, x, ScalarLike(b_, x, alpha)), ScalarLike(b_, x, 0), x);
      case kScaledTanh:
        return Apply(Scale{alpha}, Apply(Tanh{}, Apply(Scale{beta}, x)));
      case kHardSigmoid:
        return Apply(HardSigmoid{alpha, beta}, x);
      case kElu:
        return Apply(Elu{alpha}, x);
      case kSoftsign:
        return Apply(Div{}, x, Apply(Scale{.bias = 1}, Apply(Abs{}, x)));
      default:
        return Apply(Softplus{}, x);
    }
  }

  // Returns the hidden state's contribution to the gates [first, last), including its bias.
  Value Recurrence(Value hidden, int first, int last) {
    return Apply(Add{}, Apply(Matmul{}, hidden, Gates(weights_, first, last)),
                 Gates(biases_, first, last));
  }

  // Advances the state by one step. `input` is that step's x times the input weights, plus their
  // bias.
  void Advance(Value input) {
    auto& [hidden, cell] = state_;
    const int joint = op_.joint_gates();
    const Value sums = Apply(Add{}, Recurrence(hidden, 0, joint), Gates(input, 0, joint));
    if (op_.cell == Cell::kRnn) {
      hidden = Activate(0, sums);
    } else if (op_.cell == Cell::kGru) {
      const Value gates = Activate(0, sums);
      const Value past = op_.linear_before_reset
                             ? Apply(Mul{}, Gate(gates, 1), Recurrence(hidden, 2, 3))
                             : Recurrence(Apply(Mul{}, Gate(gates, 1), hidden), 2, 3);
      const Value candidate = Activate(1, Apply(Add{}, Gate(input, 2), past));
      hidden =
          Apply(Add{}, candidate, Apply(Mul{}, Gate(gates, 0), Apply(Sub{}, hidden, candidate)));
    } else {
      // The peepholes read the current cell state, which for the output gate is the new one.
      const auto gate = [&](int which) {
        const Value sum = Gate(sums, which);
        if (!op_.has_peepholes) return Activate(0, sum);
        const Value seen = Apply(Mul{}, state_[1], Gate(Own(Recurrent::kPeepholes), which));
        return Activate(0, Apply(Add{}, sum, seen));
      };
      const Value entering = gate(0);
      const Value forget = op_.couples_gates ? Apply(Scale{-1, 1}, entering) : gate(2);
      cell = Apply(Add{}, Apply(Mul{}, forget, cell),
                   Apply(Mul{}, entering, Activate(1, Gate(sums, 3))));
      hidden = Apply(Mul{}, gate(1), Activate(2, cell));
    }
  }

  const Recurrent& op_;
  LowerBuilder& b_;
  int direction_;
  int64_t units_;
  Value weights_;
  Value biases_;
  std::array<Value, 2> state_;  // These are the hidden state and the cell state.
};

}  // namespace

std::vector<Value> Recurrent::Lower(LowerBuilder& b) const {
  if (!b.differentiated()) return {};
  OARLOCK_ENFORCE(Infer(b.inputs())[0].dims[0] <= kMostUnrolledSteps,
                  "in a program with gradients, a sequence may have at most ", kMostUnrolledSteps,
                  " steps");
  std::array<std::vector<Value>, 3> parts;
  for (int d = 0; d < directions(); ++d) {
    const std::array<Value, 3> outputs = UnrolledCell(*this, b, d).Run();
    for (size_t i = 0; i < outputs.size(); ++i) parts[i].push_back(outputs[i]);
  }
  return {b.Add(Concat{1}, parts[0]), b.Add(Concat{0}, parts[1]), b.Add(Concat{0}, parts[2])};
}

}  // namespace oarlock::internal
