// Times are in microseconds. Oarlock is counted as faster only on products with constant weights,
// which it packs and fuses. The rates are round figures for two cores, since only the order of
// magnitude decides.

#include "oarlock/tools/hosts/onnxruntime/cost.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <set>
#include <string>

#include "oarlock/tools/hosts/onnxruntime/values.h"

namespace oarlock::ort {
namespace {

constexpr double kCallTime = 15;
constexpr double kCutElementsPerTime =
    2e3;  // A value that crosses a cut is reordered, and fuses with nothing.
constexpr double kProductsPerTime = 5e4;
constexpr double kSavedShare = 0.2;
// A product on fewer positions takes as long as one on this many, as reading the weights bounds it.
constexpr double kLeastPositions = 8;

// An unknown batch counts as 1, any other unknown dim as 16, and an unknown shape as 256 elements.
double GuessedElements(const Ort::ConstValueInfo& value, size_t without_axis = SIZE_MAX) {
  const std::vector<int64_t> shape = ShapeOf(value);
  double count = shape.empty() ? 256 : 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (i != without_axis) count *= shape[i] >= 0 ? static_cast<double>(shape[i]) : i == 0 ? 1 : 16;
  }
  return count;
}

double SavedTime(const Ort::ConstNode& node) {
  // ONNX Runtime has no kernel for the ops of an op library.
  if (!node.GetDomain().empty() && node.GetDomain() != "com.microsoft")
    return std::numeric_limits<double>::infinity();
  double saved = 0;
  for (const auto& [name, body] : node.GetSubgraphs()) {
    for (const Ort::ConstNode& inner : body.GetNodes()) saved += SavedTime(inner);
  }
  const std::string op = node.GetOperatorType();
  const auto has = [&](const char* word) { return op.find(word) < op.size(); };
  if (!std::ranges::any_of(std::array{"Conv", "MatMul", "Gemm", "LSTM", "GRU", "RNN"}, has))
    return saved;
  const Values outputs = WrittenBy(node);
  double weights = 0;
  for (const Ort::ConstValueInfo& input : ReadBy(node)) {
    const Ort::ConstNode producer = input.GetProducerNode().node;
    const bool is_dequantized =
        producer != nullptr && producer.GetOperatorType() == "DequantizeLinear";
    const Ort::ConstValueInfo source = is_dequantized ? producer.GetInputs()[0] : input;
    if (source.IsConstantInitializer()) weights = std::max(weights, GuessedElements(source));
  }
  const double positions =
      outputs.empty()
          ? 0
          : GuessedElements(outputs[0], has("Conv") ? 1 : ShapeOf(outputs[0]).size() - 1);
  return kSavedShare * weights * std::max(positions, kLeastPositions) / kProductsPerTime;
}

}  // namespace

bool IsWorthACut(const std::vector<Ort::ConstNode>& nodes) {
  std::set<size_t> inside;
  for (const Ort::ConstNode& node : nodes) inside.insert(node.GetId());
  const auto is_outside = [&](const Ort::ValueInfoConsumerProducerInfo& end) {
    return end.node != nullptr && !inside.contains(end.node.GetId());
  };
  std::set<std::string> crossing;
  double gain = -kCallTime;
  const auto cross = [&](const Ort::ConstValueInfo& value) {
    if (crossing.insert(value.GetName()).second)
      gain -= GuessedElements(value) / kCutElementsPerTime;
  };
  for (const Ort::ConstNode& node : nodes) {
    gain += SavedTime(node);
    for (const Ort::ConstValueInfo& input : ReadBy(node)) {
      if (is_outside(input.GetProducerNode())) cross(input);
    }
    for (const Ort::ConstValueInfo& output : WrittenBy(node)) {
      if (std::ranges::any_of(output.GetConsumers(), is_outside)) cross(output);
    }
  }
  return gain > 0;
}

}  // namespace oarlock::ort
