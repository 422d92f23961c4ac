#include "oarlock/framework/passes/move_views.h"

#include <optional>

#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/framework/ops/math/reduce.h"
#include "oarlock/framework/ops/quantized/quantize.h"
#include "oarlock/framework/ops/tensor/shape.h"

namespace oarlock::internal {
namespace {

template <class T>
const GraphNode* ProducedBy(const Graph& graph, Value value) {
  const GraphNode* node = graph.Producer(value);
  return node != nullptr && node->op.TryAs<T>() != nullptr ? node : nullptr;
}

Dims PermOf(const Graph& graph, const GraphNode& transpose) {
  return OrderOf(transpose.op.As<Transpose>(), graph[transpose.inputs[0]].type.rank());
}

// Names a value as it is under another order of its axes.
std::string PermutedName(const Graph& graph, Value value, const Dims& perm) {
  return StrCat(graph[value].name, "~", perm);
}

// Adds a transpose of the value. It merges with a transpose before it, and moves above a
// dequantize.
Value Transposed(GraphBuilder& b, Value value, const Dims& perm) {
  const Graph& graph = b.graph();
  if (perm == Dims::Iota(perm.size())) return value;
  if (const GraphNode* inner = ProducedBy<Transpose>(graph, value)) {
    return Transposed(b, inner->inputs[0], Permute(PermOf(graph, *inner), perm));
  }
  if (const GraphNode* dequantize = ProducedBy<Dequantize>(graph, value)) {
    std::vector<Value> inputs = dequantize->inputs;
    for (Value& input : inputs) input = Transposed(b, input, perm);
    return b.Add(dequantize->op, inputs, PermutedName(graph, value, perm))[0];
  }
  return b.Add(Transpose{perm}, {value}, PermutedName(graph, value, perm))[0];
}

// A matmul's lowering puts dims of 1 before those of its weights. This moves that reshape above a
// dequantize, so that the int8 patterns find the dequantize next to the matmul.
std::optional<Value> RaiseRank(GraphBuilder& b, const GraphNode& reshape) {
  const Graph& graph = b.graph();
  const GraphNode* dequantize = ProducedBy<Dequantize>(graph, reshape.inputs[0]);
  const Dims& from = graph[reshape.inputs[0]].type.dims;
  const GraphValue& result = graph[reshape.outputs[0]];
  const int added = result.type.rank() - from.size();
  if (dequantize == nullptr || added <= 0 ||
      result.type.dims != Concatenate(Dims::Filled(added, 1), from))
    return std::nullopt;
  std::vector<Value> inputs = dequantize->inputs;
  for (Value& input : inputs)
    input = b.Add(Unsqueeze{Dims::Iota(added)}, {input}, graph[input].name + "~")[0];
  return b.Add(dequantize->op, inputs, result.name)[0];
}

// Rewrites op(transpose(x)) as transpose(op(x)), for an elementwise op.
std::optional<Value> SinkBelow(GraphBuilder& b, const GraphNode& node) {
  const Graph& graph = b.graph();
  const Value result = node.outputs[0];
  for (const Value operand : node.inputs) {
    const GraphNode* transpose = ProducedBy<Transpose>(graph, operand);
    if (transpose == nullptr || graph[operand].type.dims != graph[result].type.dims) continue;
    const Dims perm = PermOf(graph, *transpose);
    const Dims inverse = Inverse(perm);
    std::vector<Value> inputs = node.inputs;
    for (Value& input : inputs) input = Transposed(b, input, inverse);
    return Transposed(b, b.Add(node.op, inputs, PermutedName(graph, result, inverse))[0], perm);
  }
  return std::nullopt;
}

// A mean that keeps its dims is the same mean of other axes before the transpose.
std::optional<Value> SinkBelowMean(GraphBuilder& b, const GraphNode& node, ReduceMean op) {
  const Graph& graph = b.graph();
  const GraphNode* transpose = ProducedBy<Transpose>(graph, node.inputs[0]);
  if (transpose == nullptr || !op.keep_dims) return std::nullopt;
  const Dims perm = PermOf(graph, *transpose);
  op.axes = Permute(perm, NormalizeAxes(op.axes, perm.size()));
  return Transposed(
      b, b.Add(op, transpose->inputs, PermutedName(graph, node.outputs[0], Inverse(perm)))[0],
      perm);
}

// Returns what replaces the node's result, or nothing if the node stays.
std::optional<Value> Moved(GraphBuilder& b, const GraphNode& node) {
  const Graph& graph = b.graph();
  if (node.op.TryAs<Transpose>() != nullptr) {
    const Value x = node.inputs[0];
    const Dims perm = PermOf(graph, node);
    const bool moves = ProducedBy<Transpose>(graph, x) != nullptr ||
                       ProducedBy<Dequantize>(graph, x) != nullptr ||
                       perm == Dims::Iota(perm.size());
    return moves ? std::optional(Transposed(b, x, perm)) : std::nullopt;
  }
  if (node.op.TryAs<Reshape>() != nullptr) return RaiseRank(b, node);
  if (const auto* mean = node.op.TryAs<ReduceMean>()) return SinkBelowMean(b, node, *mean);
  const bool elementwise =
      UnaryOf(node.op) || BinaryOf(node.op) || node.op.TryAs<Quantize>() != nullptr;
  return elementwise ? SinkBelow(b, node) : std::nullopt;
}

}  // namespace

void MoveViews(GraphBuilder& builder) {
  Graph& graph = builder.graph();
  graph.Rebuild([&](int id) {
    const GraphNode& node = graph.node(id);
    const std::optional<Value> moved = Moved(builder, node);
    // The nodes after a transpose or a dequantize may copy its attributes.
    if (moved || node.op.TryAs<Transpose>() != nullptr || node.op.TryAs<Dequantize>() != nullptr)
      builder.FixAttributes(node);
    if (moved) builder.Replace(node.outputs[0], *moved);
    return !moved;
  });
}

}  // namespace oarlock::internal
