#include "oarlock/framework/passes/exactness.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "oarlock/framework/ops/math/euclidean_norm.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// A constant that follows the shapes may be otherwise in the next run, so it counts as unknown.
Tensor FixedConstant(const Graph& graph, Value value) {
  return graph[value].varying_constant ? Tensor() : graph[value].constant;
}

bool HasWholeExponent(const Graph& graph, const Node& pow) {
  const Tensor exponent = FixedConstant(graph, pow.inputs[1]);
  return exponent.defined() && std::ranges::all_of(ToDoubles(exponent), [](double value) {
           return value >= 0 && std::floor(value) == value;
         });
}

// Says whether the op has a jump or a pole at a whole value of this input, where a tiny error makes
// a large one.
bool IsDiscontinuousIn(const Graph& graph, const Node& node, size_t input) {
  const Op& op = node.op;
  if (IsAnyOf<Div>(op)) return input == 1;
  if (IsAnyOf<Pow>(op)) return !HasWholeExponent(graph, node);
  if (IsAnyOf<Cast>(op)) return !IsFloat(graph[node.outputs[0]].type.dtype);
  return IsAnyOf<Sqrt, Log, Floor, Ceil, Round, Sign, Mod, Fmod, Equal, NotEqual, Less, LessEqual,
                 Greater, GreaterEqual>(op);
}

bool IsProduct(const Op& op) { return IsAnyOf<Conv, ConvTranspose, Matmul>(op); }

// Trained weights have a negative one among the first few, so the scan is short.
bool HasNegative(const Tensor& weights) {
  const Tensor dense =
      Equivalent(weights.desc(), Layout::Ordered(weights.dims(), AxisOrder(weights.desc())))
          ? weights
          : weights.ToRowMajor();
  const std::span values(dense.raw<float>(), dense.size());
  return std::ranges::any_of(values, [](float weight) { return weight < 0; });
}

// A filter without negative weights, such as a blur, keeps zeros and counts exact.
bool IsExactFilter(const Tensor& weights, DerivedConstants& derived,
                   std::vector<std::shared_ptr<const Tensor>>& held) {
  if (!weights.defined() || weights.dtype() != DType::kF32) return false;
  held.push_back(Derive(&derived, "has a negative weight", weights, [&] {
    Tensor answer = Tensor::Empty(DType::kBool, {});
    *answer.mutable_raw<bool>() = HasNegative(weights);
    return answer;
  }));
  return !*held.back()->raw<bool>();
}

// Says whether an op other than a product is inexact whatever its inputs are, which ends the
// search. Otherwise the square root in a norm, or the logarithm in a loss, would reach back through
// a whole network.
bool RoundsAnyway(const Graph& graph, const Node& node) {
  if (IsAnyOf<ReduceSum, ReduceMean, GlobalAvgPool>(node.op)) {
    const GraphNode* terms = graph.Producer(node.inputs[0]);
    return terms != nullptr && (IsAnyOf<Pow>(terms->op) ||
                                (IsAnyOf<Mul>(terms->op) && terms->inputs[0] == terms->inputs[1]));
  }
  return IsAnyOf<BatchNormTraining, EuclideanNorm, GroupNorm, LayerNorm, Lrn, Recurrent, Softmax,
                 LogSoftmax, Sigmoid, Exp, Softplus, Quantize>(node.op);
}

}  // namespace

void MarkExactProducts(Graph& graph, bool has_later_stage, DerivedConstants& derived,
                       std::vector<std::shared_ptr<const Tensor>>& held) {
  // The walk goes backwards. A value is sensitive if a rounding error in it would reach a
  // discontinuity.
  std::vector<bool> sensitive(graph.num_values());
  for (const Value output : graph.outputs()) sensitive[output.id] = has_later_stage;
  for (auto id = graph.order().rbegin(); id != graph.order().rend(); ++id) {
    GraphNode& node = graph.node(*id);
    const bool reaches =
        std::ranges::any_of(node.outputs, [&](Value v) { return sensitive[v.id]; });
    node.needs_exact = reaches && IsProduct(node.op);
    const bool passes = node.needs_exact
                            ? IsExactFilter(FixedConstant(graph, node.inputs[1]), derived, held)
                            : reaches && !RoundsAnyway(graph, node);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (passes || IsDiscontinuousIn(graph, node, i)) sensitive[node.inputs[i].id] = true;
    }
  }
}

}  // namespace oarlock::internal
