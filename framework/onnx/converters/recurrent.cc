// Converts RNN, GRU and LSTM. Their inputs are: 0 x, 1 input weights, 2 recurrent weights, 3
// biases, 4 sequence lengths, 5 initial hidden state, 6 initial cell state, and 7 peephole weights.

#include <absl/strings/match.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// A function's name in ONNX, with the default of each parameter that it has.
struct NamedFunction {
  std::string_view name;
  std::optional<double> alpha;
  std::optional<double> beta;
};
// They are in the order of GateFunction::Kind.
constexpr auto kGateFunctions = std::to_array<NamedFunction>({{"Sigmoid"},
                                                              {"Tanh"},
                                                              {"Relu"},
                                                              {"Affine", 1, 0},
                                                              {"LeakyRelu", 0.01},
                                                              {"ThresholdedRelu", 1},
                                                              {"ScaledTanh", 1, 1},
                                                              {"HardSigmoid", 0.2, 0.5},
                                                              {"Elu", 1},
                                                              {"Softsign"},
                                                              {"Softplus"}});

// Each function that has an alpha takes the next of "activation_alpha", and likewise for beta.
std::vector<GateFunction> GateFunctionsOf(const ImportedNode& n, size_t count) {
  const std::vector<std::string> names = SplitText(n.Get<std::string>("activations"), ',');
  if (names.empty()) return {};
  OARLOCK_ENFORCE(names.size() >= count, "'activations' is too short");
  auto alphas = n.Get<std::vector<double>>("activation_alpha");
  auto betas = n.Get<std::vector<double>>("activation_beta");
  const auto take = [](std::vector<double>& given, std::optional<double> fallback) {
    if (!fallback || given.empty()) return fallback.value_or(0);
    const double first = given.front();
    given.erase(given.begin());
    return first;
  };
  std::vector<GateFunction> functions(count);
  for (size_t i = 0; i < count; ++i) {
    const auto* found = std::ranges::find_if(kGateFunctions, [&](const NamedFunction& function) {
      return absl::EqualsIgnoreCase(function.name, names[i]);
    });
    if (found == kGateFunctions.end())
      Fail(ErrorCode::kUnsupported, "the activation ", Quoted(names[i]));
    functions[i] = {static_cast<GateFunction::Kind>(found - kGateFunctions.begin()),
                    take(alphas, found->alpha), take(betas, found->beta)};
  }
  return functions;
}

template <Cell cell>
Value ConvertRecurrent(ImportedNode& n) {
  const std::string direction = n.Choice("direction", {"forward", "reverse", "bidirectional"});
  Recurrent op{.cell = cell,
               .direction = direction == "forward"   ? Direction::kForward
                            : direction == "reverse" ? Direction::kReverse
                                                     : Direction::kBidirectional,
               .clip = n.Get("clip", 0.0),
               .has_peepholes = n.has(7),
               .couples_gates = n.Get("input_forget", false),
               .linear_before_reset = n.Get("linear_before_reset", false)};
  op.functions = GateFunctionsOf(n, op.directions() * op.functions_per_direction());
  OARLOCK_ENFORCE(n.rank() == 3, "x must have rank 3");

  // With this layout, the batch comes before the steps and before the directions.
  const bool batch_first = n.Get("layout", false);
  const auto swapped = [&](Value v) { return batch_first ? n(Transpose{{1, 0, 2}}, v) : v; };
  const int64_t units = n.dim(2, 2);
  const auto state = [&](size_t input) {
    const Dims dims = {op.directions(), n.dims()[batch_first ? 0 : 1], units};
    return n.has(input) ? swapped(n.in(input)) : n.Full(n.dtype(), dims, 0);
  };
  std::vector<Value> inputs = {
      swapped(n.in(0)),
      n.in(1),
      n.in(2),
      n.has(3) ? n.in(3) : n.Full(n.dtype(), {op.directions(), units * 2 * op.gates()}, 0),
      state(5),
      state(6)};
  if (n.has(7)) inputs.push_back(n.in(7));
  if (n.has(4)) inputs.push_back(n.in(4));

  const std::vector<Value> outputs = n.builder().AddMany(op, inputs);
  for (const size_t i : {1, 2}) n.Set(i, swapped(outputs[i]));
  return batch_first ? n(Transpose{{2, 0, 1, 3}}, outputs[0]) : outputs[0];
}

}  // namespace

Converters RecurrentConverters() {
  return {
      {"GRU", InF32<ConvertRecurrent<Cell::kGru>>},
      {"LSTM", InF32<ConvertRecurrent<Cell::kLstm>>},
      {"RNN", InF32<ConvertRecurrent<Cell::kRnn>>},
  };
}

}  // namespace oarlock::internal
