#include "oarlock/framework/passes/exactness.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

template <class... Ts>
bool IsAnyOf(const Op& op) {
  return ((op.TryAs<Ts>() != nullptr) || ...);
}

bool HasWholeExponent(const Graph& graph, const Node& pow) {
  const Tensor& exponent = graph[pow.inputs[1]].constant;
  return exponent.defined() && std::ranges::all_of(ToDoubles(exponent), [](double value) {
           return value >= 0 && std::floor(value) == value;
         });
}

// Whether the op has a jump or a pole at a whole value of this input.
bool Tells(const Graph& graph, const Node& node, size_t input) {
  const Op& op = node.op;
  if (IsAnyOf<Div>(op)) return input == 1;
  if (IsAnyOf<Pow>(op)) return !HasWholeExponent(graph, node);
  if (IsAnyOf<Cast>(op)) return !IsFloat(graph[node.outputs[0]].type.dtype);
  return IsAnyOf<Sqrt, Log, Floor, Ceil, Round, Sign, Mod, Fmod, Equal, NotEqual, Less, LessEqual,
                 Greater, GreaterEqual>(op);
}

// Whether the op's results are not exact anyway. Without these, the square root in a norm, or the
// logarithm in a loss, would reach back through a whole network.
bool Blurs(const Graph& graph, const Node& node) {
  if (IsAnyOf<ReduceSum>(node.op)) {
    const GraphNode* terms = graph.Producer(node.inputs[0]);
    return terms != nullptr && (IsAnyOf<Pow>(terms->op) ||
                                (IsAnyOf<Mul>(terms->op) && terms->inputs[0] == terms->inputs[1]));
  }
  return IsAnyOf<Conv, ConvTranspose, Matmul, BatchNorm, BatchNormTraining, LayerNorm, ReduceMean,
                 GlobalAvgPool, Softmax, LogSoftmax, Sigmoid, Exp, Softplus, Quantize>(node.op);
}

}  // namespace

void MarkExactConvolutions(Graph& graph) {
  std::vector<bool> told(graph.num_values());
  for (auto id = graph.order().rbegin(); id != graph.order().rend(); ++id) {
    GraphNode& node = graph.node(*id);
    const bool reaches = std::ranges::any_of(node.outputs, [&](Value v) { return told[v.id]; });
    node.provenance.needs_exact = reaches && IsAnyOf<Conv, ConvTranspose>(node.op);
    const bool passes = reaches && !Blurs(graph, node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (passes || Tells(graph, node, i)) told[node.inputs[i].id] = true;
    }
  }
}

}  // namespace oarlock::internal
