// Computes numerical gradients of a reference, and compares an op's gradients with them.

#include "oarlock/tests/harness/gradient.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "oarlock/framework/graph/builder.h"
#include "oarlock/kernels/builtins.h"

namespace oarlock::test::internal {
namespace {

using oarlock::internal::Graph;
using oarlock::internal::GraphBuilder;
using oarlock::internal::StrCat;

// The gradient is checked at a sample of each input's elements. Each sample costs two runs of the
// reference, so a large case gets fewer.
constexpr int64_t kMaxSamples = 100;
constexpr int64_t kMinSamples = 8;
constexpr int64_t kSampledElements = 100000;
constexpr double kStep = 1e-6;
constexpr double kTolerance = 1e-4;

}  // namespace

GradientCall::GradientCall(const Record& record, const std::vector<Dims>& shapes, DType dtype,
                           const Registry& registry)
    : op{record.op, {}, {}} {
  const Options options;
  GraphBuilder builder(registry, options);
  const Graph& graph = builder.graph();
  const auto take = [&](const TensorType& type) {
    builder.AddInput(Tensor::Empty(type.dtype, type.dims), "");
    types.push_back(type);
  };
  for (int i = 0; i < std::ssize(shapes); ++i) {
    take({record.DTypeOfInput(i, dtype), shapes[i]});
    if (IsFloat(types[i].dtype)) op.inputs.push_back(i);
  }
  const std::vector<Value> outputs = builder.Add(record.op, graph.inputs(), "");
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (!IsFloat(graph[outputs[i]].type.dtype)) continue;
    take(graph[outputs[i]].type);
    op.outputs.push_back(i);
  }
  std::set<std::string_view> forward;
  for (const int id : graph.order()) forward.insert(graph.node(id).op.name());
  builder.Add(op, graph.inputs(), "");
  // Any other built-in op that a gradient uses has a record of its own.
  static const Registry built_in = BuiltinRegistry();
  for (const int id : graph.order()) {
    const std::string_view name = graph.node(id).op.name();
    if (name.ends_with("_grad") || (!built_in.HasOp(name) && !forward.contains(name)))
      gradient_ops.emplace(name);
  }
}

GradientCheck::GradientCheck(const Record& record, const GradientCall& call, Arrays inputs,
                             std::mt19937& random)
    : inputs_(inputs) {
  std::uniform_real_distribution<float> uniform(-1, 1);
  int64_t elements = 1;
  for (size_t i = 0; i < call.types.size(); ++i) {
    elements += NumElements(call.types[i].dims);
    if (i >= inputs.size())
      inputs_.push_back(
          Array::Generate(call.types[i].dims, [&](const Dims&) { return uniform(random); }));
  }
  const auto loss = [&] {
    const Arrays outputs = record.reference(inputs);
    double sum = 0;
    size_t upstream = inputs.size();
    for (const int64_t i : call.op.outputs) {
      const std::vector<double>& y = outputs[i].values;
      sum = std::inner_product(y.begin(), y.end(), inputs_[upstream++].values.begin(), sum);
    }
    return sum;
  };
  const size_t most = std::clamp(kSampledElements / elements, kMinSamples, kMaxSamples);
  for (const int64_t input : call.op.inputs) {
    std::vector<Sample>& samples = samples_[input];
    ForEachIndex(inputs[input].dims, [&](const Dims& index) { samples.push_back({index, 0}); });
    std::ranges::shuffle(samples, random);
    samples.resize(std::min(samples.size(), most));
    for (Sample& sample : samples) {
      double& x = inputs[input](sample.index);
      const double centre = x;
      x = centre + kStep;
      const double above = loss();
      x = centre - kStep;
      sample.slope = (above - loss()) / (2 * kStep);
      x = centre;
    }
  }
}

std::string GradientCheck::Mismatch(const Dims& of, const std::vector<Tensor>& gradients) const {
  for (int i = 0; i < of.size(); ++i) {
    const std::vector<Sample>& samples = samples_.at(of[i]);
    const Array got = Array::Of(gradients[i]);
    if (got.dims != inputs_[of[i]].dims)
      return StrCat("the gradient of input ", of[i], " has shape ", got.dims);
    double largest = 0.01;
    for (const Sample& sample : samples) largest = std::max(largest, std::abs(sample.slope));
    for (const auto& [index, slope] : samples) {
      if (std::abs(got(index) - slope) <= kTolerance * largest) continue;
      return StrCat("the gradient of input ", of[i], " at index ", index, " is ", got(index),
                    ", not ", slope);
    }
  }
  return "";
}

}  // namespace oarlock::test::internal
