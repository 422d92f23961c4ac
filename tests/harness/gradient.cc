#include "oarlock/tests/harness/gradient.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace oarlock::test::internal {
namespace {

using oarlock::internal::StrCat;

// Each sample costs two runs of the reference.
constexpr size_t kMostSamples = 100;
constexpr double kStep = 1e-6;
constexpr double kTolerance = 1e-4;

class ProgramGradBuilder final : public GradBuilder {
 public:
  explicit ProgramGradBuilder(Program& program) : program_(program) {}

  Value in(int i) const override { return ins.at(i); }
  Value out(int i) const override { return outs.at(i); }
  Value dout(int i) const override { return douts.at(i); }
  Value Add(const Op& op, std::vector<Value> inputs) override {
    return program_.Add(op, std::move(inputs));
  }
  void Set(int input, Value gradient) override {
    program_.Output(StrCat("gradient ", input), gradient);
    set.push_back(input);
  }

  std::vector<Value> ins;
  std::vector<Value> outs;
  std::vector<Value> douts;
  std::vector<int> set;

 private:
  Program& program_;
};

}  // namespace

GradientCheck::GradientCheck(const Record& record, Arrays inputs, std::mt19937& random)
    : inputs_(inputs) {
  ProgramGradBuilder g(program_);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    g.ins.push_back(program_.Input(
        {StrCat("x", i), record.dtypes.contains(i) ? record.dtypes.at(i) : DType::kF32}));
  }
  g.outs = program_.AddMany(record.op, g.ins);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (const Array& output : record.reference(inputs)) {
    inputs_.push_back(Array::Generate(output.dims, [&](const Dims&) { return uniform(random); }));
    g.douts.push_back(program_.Input({StrCat("dy", g.douts.size())}));
  }
  record.op.model().Grad(g);

  const auto loss = [&] {
    double sum = 0;
    size_t upstream = inputs.size();
    for (const Array& y : record.reference(inputs)) {
      sum = std::inner_product(y.values.begin(), y.values.end(), inputs_[upstream++].values.begin(),
                               sum);
    }
    return sum;
  };
  for (const int input : g.set) {
    std::vector<Sample> samples;
    ForEachIndex(inputs[input].dims, [&](const Dims& index) { samples.push_back({index, 0}); });
    std::ranges::shuffle(samples, random);
    samples.resize(std::min(samples.size(), kMostSamples));
    for (Sample& sample : samples) {
      double& x = inputs[input](sample.index);
      const double centre = x;
      x = centre + kStep;
      const double above = loss();
      x = centre - kStep;
      sample.slope = (above - loss()) / (2 * kStep);
      x = centre;
    }
    expected_.push_back({input, std::move(samples)});
  }
}

std::string GradientCheck::Mismatch(const std::vector<Tensor>& gradients) const {
  if (expected_.empty()) return "Grad sets no gradient";
  for (size_t i = 0; i < expected_.size(); ++i) {
    const auto& [input, samples] = expected_[i];
    const Array got = Array::Of(gradients[i]);
    if (got.dims != inputs_[input].dims)
      return StrCat("the gradient of input ", input, " has shape ", got.dims);
    double largest = 0.01;
    for (const Sample& sample : samples) largest = std::max(largest, std::abs(sample.slope));
    for (const auto& [index, slope] : samples) {
      if (std::abs(got(index) - slope) <= kTolerance * largest) continue;
      return StrCat("the gradient of input ", input, " at index ", index, " is ", got(index),
                    ", not ", slope);
    }
  }
  return "";
}

}  // namespace oarlock::test::internal
