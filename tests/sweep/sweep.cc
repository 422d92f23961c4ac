// Enumerates or samples a family's cases, and compares each with the native kernels.

#include "oarlock/tests/sweep/sweep.h"

#include <gflags/gflags.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>
#include <set>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/tests/harness/hard_cases.h"
#include "oarlock/tests/harness/spy.h"

DEFINE_uint32(sweep_cases, 400, "How many seeded cases of each family to run. 0 runs them all.");

namespace oarlock::test {
namespace {

using oarlock::internal::Join;
using oarlock::internal::StrCat;

constexpr int kMostFailures = 10;

std::vector<Tensor> InF64(const Call& call) {
  static const Eager eager(DefaultRegistry(), {.use_onednn = false, .plan_cache_capacity = 0});
  std::vector<Tensor> inputs;
  inputs.reserve(call.inputs.size());
  for (const Tensor& input : call.inputs) {
    inputs.push_back(
        Typed(input.dtype() == DType::kF32 ? DType::kF64 : input.dtype(), Array::Of(input)));
  }
  // The int8 ops have no form in f64, but their sums are exact in f32.
  return eager.CallMany(call.op, call.op.name().starts_with("int8_") ? call.inputs : inputs);
}

std::string Describe(const Call& call) {
  std::vector<std::string> inputs;
  inputs.reserve(call.inputs.size());
  for (const Tensor& input : call.inputs)
    inputs.push_back(StrCat(input.desc(), " strides ", input.layout().strides()));
  return StrCat(call.op, " of ", Join(inputs));
}

}  // namespace

int64_t Choices::Below(int64_t count) {
  if (next_ == path_.size()) path_.push_back({drawing_ ? Turn(count) : 0, count});
  return path_[next_++].taken;
}

bool Choices::Advance() {
  next_ = 0;
  while (!path_.empty() && ++path_.back().taken == path_.back().count) path_.pop_back();
  return !path_.empty();
}

void Choices::Draw() {
  next_ = 0;
  path_.clear();
  drawing_ = true;
}

Dims Choices::Shape(int rank, std::initializer_list<int64_t> sizes) {
  Dims dims;
  while (dims.size() < rank) dims.push_back(OneOf(sizes));
  return dims;
}

Tensor Choices::In(const Dims& dims, const Layout& layout) {
  const int64_t stride = Turn(8) - 1;
  return F32(Random(dims, random_()),
             stride > 2 ? layout : internal::WithUnitStrides(dims, layout, stride));
}

Tensor Choices::Permuted(const Dims& dims) {
  Dims order = Dims::Iota(dims.size());
  for (int axis = 1; axis < order.size(); ++axis)
    std::swap(order[axis], order[axis - Below(axis + 1)]);
  return In(dims, Layout::Ordered(dims, order));
}

Tensor Choices::Image(const Dims& dims) {
  const int64_t kind = Below(3);
  if (kind == 2) return In(dims, Layout::Blocked(dims, HasAvx512() ? 16 : 8));
  return In(dims, kind == 0 ? Layout::RowMajor(dims) : Layout::ChannelsLast(dims));
}

Tensor Choices::Anyhow(const Dims& dims) {
  const std::vector<NamedLayout> layouts = LayoutsFor(dims);
  return In(dims, layouts[Turn(layouts.size())].layout);
}

Call GradientsOf(Call forward, const Dims& inputs, Choices& choices) {
  forward.inputs.push_back(choices.Anyhow(InF64(forward)[0].dims()));
  return {Gradients{forward.op, inputs}, forward.inputs};
}

void Sweep(const std::vector<std::string_view>& ops, const std::function<Call(Choices&)>& family) {
  const internal::NoPrimitiveCache uncached;
  internal::SpyReport report;
  const Eager eager(internal::SpyOnAll(*DefaultRegistry(), report),
                    Untuned({.threads = 2, .plan_cache_capacity = 1}));
  std::set<std::string, std::less<>> on_onednn;
  Choices choices;
  int64_t cases = 0;
  int64_t valid = 0;
  int failures = 0;
  do {
    if (FLAGS_sweep_cases > 0) choices.Draw();
    std::optional<Call> call;
    std::vector<Tensor> expected;
    try {
      call = family(choices);
      expected = InF64(*call);
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::kInvalidArgument) << error.what();
      continue;
    }
    ++valid;
    std::string fault;
    std::vector<std::string> implementations;
    try {
      for (const StepInfo& step : eager.Explain(call->op, call->inputs)) {
        if (step.backend == kOnednnBackend) on_onednn.insert(step.op);
        implementations.push_back(StrCat(step.op, " ", step.implementation));
      }
      const std::vector<Tensor> outputs = eager.CallMany(call->op, call->inputs);
      fault = std::exchange(report.fault, "");
      // The inputs are at most 1 in magnitude and their terms may cancel, so errors are measured
      // against a fixed scale.
      for (size_t i = 0; fault.empty() && i < outputs.size(); ++i)
        fault = Mismatch(outputs[i], Array::Of(expected[i]), -1, /*scale=*/5);
    } catch (const Error& error) {
      fault = error.what();
    }
    if (fault.empty()) continue;
    ADD_FAILURE() << Describe(*call) << " by " << Join(implementations) << ": " << fault;
    if (++failures == kMostFailures) return;
  } while (FLAGS_sweep_cases > 0 ? ++cases < FLAGS_sweep_cases : choices.Advance());

  std::cout << valid << " valid cases\n";
  // Below AVX2, oneDNN has only reference code for many of these ops, so it need not have run.
  if (!HasBrgemm()) return;
  for (const std::string_view op : ops)
    EXPECT_TRUE(on_onednn.contains(op)) << op << " never ran on oneDNN";
}

}  // namespace oarlock::test
