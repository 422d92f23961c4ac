// The handlers for RNN, GRU and LSTM cells with the usual functions and sequences of one length.

#include "oarlock/framework/ops/nn/recurrent.h"

#include <array>

#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"

namespace oarlock::onednn::internal {
namespace {

// Returns the place among ONNX's gates of oneDNN's gate. Its LSTM has input, forget, candidate,
// output.
int OnnxGate(const Recurrent& op, int gate) {
  return op.cell == Cell::kLstm ? std::array{0, 2, 3, 1}[gate] : gate;
}

// Asks for weights to be packed as [directions, features, gates, units], which oneDNN calls ldigo.
void WantGateWeights(const Recurrent& op, int input, const PrepareContext& p, Prepared& prepared) {
  const Dims dims = p.input(input).dims;
  prepared.Pack(input, StrCat("ldigo of ", op.gates()), NumElements(dims) * sizeof(float),
                [=](const Tensor& weights, std::byte* packed) {
                  auto* to = reinterpret_cast<float*>(packed);
                  const int64_t units = dims[1] / op.gates();
                  Dims at(Dims::Filled(4, 0));
                  do {
                    const int64_t row = OnnxGate(op, static_cast<int>(at[2])) * units + at[3];
                    *to++ = weights.raw<float>()[(at[0] * dims[1] + row) * dims[2] + at[1]];
                  } while (NextIndex({dims[0], dims[2], op.gates(), units}, at));
                });
}

// Each gate has the sum of its two biases. With linear_before_reset, a GRU's candidate keeps them
// apart, and the recurrent one counts as a fourth gate.
void WantGateBiases(const Recurrent& op, int gates, int64_t units, Prepared& prepared) {
  const Dims dims = {op.directions(), gates, units};
  prepared.Pack(
      Recurrent::kBiases, StrCat("biases of ", op.gates(), " as ", gates),
      NumElements(dims) * sizeof(float), [=](const Tensor& biases, std::byte* packed) {
        auto* to = reinterpret_cast<float*>(packed);
        const int64_t width = op.gates() * units;
        Dims at(Dims::Filled(3, 0));
        do {
          const int gate = OnnxGate(op, std::min(static_cast<int>(at[1]), op.gates() - 1));
          const float* own = biases.raw<float>() + 2 * width * at[0] + gate * units + at[2];
          const bool apart = gates > op.gates() && gate == 2;
          *to++ = !apart ? own[0] + own[width] : own[at[1] == 2 ? 0 : width];
        } while (NextIndex(dims, at));
      });
}

template <class Primitive>
struct RecurrentHandler : Handler<Primitive> {
  static Prepared Prepare(const Recurrent& op, PrepareContext& p) {
    constexpr bool kIsLstm = std::is_same_v<Primitive, dnnl::lstm_forward>;
    const Dims& x = p.input(Recurrent::kX).dims;
    const Dims& y = p.output(0).dims;
    const int64_t directions = y[1];
    const int64_t units = y[3];
    const int bias_gates = op.gates() + (std::is_same_v<Primitive, dnnl::lbr_gru_forward> ? 1 : 0);
    const auto plain = [](const Dims& dims) { return PlainDesc(DType::kF32, dims); };
    const auto source = plain(x);
    const auto state = plain({1, directions, x[1], units});
    const auto input_weights = plain({1, directions, x[2], op.gates(), units});
    const auto weights = plain({1, directions, units, op.gates(), units});
    const auto biases = plain({1, directions, bias_gates, units});
    const auto result = plain({x[0], x[1], directions * units});
    using enum dnnl::rnn_direction;
    const dnnl::rnn_direction direction = directions == 2        ? bidirectional_concat
                                          : op.runs_backwards(0) ? unidirectional_right2left
                                                                 : unidirectional_left2right;

    // oneDNN names its usual implementation "ref", though that multiplies with its optimised GEMM.
    const auto describe = [](const auto&... arguments) {
      return Handler<Primitive>::DescribeAnyCode({}, Handler<Primitive>::kInference, arguments...);
    };
    typename Handler<Primitive>::Description pd;
    if constexpr (kIsLstm) {
      pd = describe(direction, source, state, state, input_weights, weights, biases, result, state,
                    state);
    } else if constexpr (std::is_same_v<Primitive, dnnl::vanilla_rnn_forward>) {
      pd = describe(dnnl::algorithm::eltwise_tanh, direction, source, state, input_weights, weights,
                    biases, result, state);
    } else {
      pd = describe(direction, source, state, input_weights, weights, biases, result, state);
    }

    const auto row_major = [&](int input) { return Layout::RowMajor(p.input(input).dims); };
    const auto repacked = [&](int input, int id, const dnnl::memory::desc& desc) {
      return Viewed(input, id, row_major(input), desc);
    };
    const Layout state_layout = row_major(Recurrent::kHidden);
    std::vector<Argument> arguments = {
        In(Recurrent::kX, DNNL_ARG_SRC_LAYER, row_major(Recurrent::kX)),
        repacked(Recurrent::kInputWeights, DNNL_ARG_WEIGHTS_LAYER, input_weights),
        repacked(Recurrent::kWeights, DNNL_ARG_WEIGHTS_ITER, weights),
        repacked(Recurrent::kBiases, DNNL_ARG_BIAS, biases),
        In(Recurrent::kHidden, DNNL_ARG_SRC_ITER, state_layout),
        Out(0, DNNL_ARG_DST_LAYER, Layout::Ordered(y, {0, 2, 1, 3})),
        Out(1, DNNL_ARG_DST_ITER, state_layout)};
    if (kIsLstm) {
      arguments.push_back(In(Recurrent::kCell, DNNL_ARG_SRC_ITER_C, state_layout));
      arguments.push_back(Out(2, DNNL_ARG_DST_ITER_C, state_layout));
    }
    Prepared prepared = Handler<Primitive>::Bind(p, pd, arguments);
    if (prepared.declined()) return prepared;
    WantGateWeights(op, Recurrent::kInputWeights, p, prepared);
    WantGateWeights(op, Recurrent::kWeights, p, prepared);
    WantGateBiases(op, bias_gates, units, prepared);
    // Its sigmoid and tanh lose a NaN, so no sum may overflow.
    for (int i = 0; i < p.num_inputs(); ++i) prepared.OnlyFor(i, ValueRange::UpTo(1e9));
    if (kIsLstm) return prepared;
    return prepared.Run([run = prepared.contract().run](ExecutionContext& c) {
      run(c);
      std::copy_n(c.input(Recurrent::kCell).raw<float>(), c.output(2).size(),
                  c.output(2).mutable_raw<float>());
    });
  }
};

Prepared PrepareCells(const Recurrent& op, PrepareContext& p) {
  const Dims& x = p.input(Recurrent::kX).dims;
  if (x.Contains(0)) return Decline(kEmptyOperand);
  if (p.num_inputs() > Recurrent::kPeepholes || op.clip > 0 || op.couples_gates)
    return Decline("it has lengths, peepholes, a clip or coupled gates");
  for (size_t i = 0; i < op.functions.size(); ++i) {
    const auto which = static_cast<int>(i % op.functions_per_direction());
    if (op.functions[i].kind != Recurrent{op.cell}.Function(0, which).kind)
      return Decline("its functions are not the usual ones");
  }
  const int64_t depth = std::max(x[2], p.output(0).dims[3]);
  if (depth > kMaxSumLength) return Decline(DriftRefusal(depth));
  if (op.cell == Cell::kLstm) return RecurrentHandler<dnnl::lstm_forward>::Prepare(op, p);
  if (op.cell == Cell::kRnn) return RecurrentHandler<dnnl::vanilla_rnn_forward>::Prepare(op, p);
  return op.linear_before_reset ? RecurrentHandler<dnnl::lbr_gru_forward>::Prepare(op, p)
                                : RecurrentHandler<dnnl::gru_forward>::Prepare(op, p);
}

}  // namespace

void RegisterRecurrent(Registry& registry) {
  registry.AddKernel<Recurrent>(kOnednnBackend, "rnn", {DType::kF32}, PrepareCells);
}

}  // namespace oarlock::onednn::internal
