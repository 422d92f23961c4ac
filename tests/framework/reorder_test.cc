// Tests the number and the place of reorders between native and oneDNN kernels.
#include <gtest/gtest.h>

#include <memory>
#include <numeric>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

// This op is the running sum in logical order. Its plain native kernel knows nothing of layouts.
struct RunningSum {
  static constexpr std::string_view kName = "running_sum";
  static TensorType Infer(const TensorType& x) { return x; }
};

void RunningSumKernel(ExecutionContext& c) {
  const float* x = c.input(0).data<float>();
  std::partial_sum(x, x + c.input(0).size(), c.output(0).mutable_data<float>());
}

// Returns the plan of a chain with an op for each letter of `ops`: 'n' is the native running sum,
// and 'o' is a pooling on oneDNN that leaves the values unchanged.
Strings PlanOf(const std::string& ops, DataFormat format) {
  auto registry = std::make_shared<Registry>(BuiltinRegistry());
  registry->AddOp(RunningSum{});
  registry->AddKernel<RunningSum>("native", "plain", {DType::kF32}, RunningSumKernel);

  Net net;
  Array expected = Iota({1, 8, 3, 8});
  Value x = net.In(expected);
  for (const char op : ops) {
    x = net(op == 'n' ? Op(RunningSum{}) : Op(MaxPool{.kernel = {1, 1}, .data_format = format}),
            {x});
    if (op == 'n')
      std::partial_sum(expected.values.begin(), expected.values.end(), expected.values.begin());
  }
  const Session session(net.Out(x).program, registry);
  EXPECT_TRUE(Holds(session.Run(net.inputs)[0], expected));

  Strings plan;
  for (const StepInfo& step : session.Explain(net.inputs)) {
    plan.push_back(step.op == "reorder" ? "to " + LayoutName(step.outputs[0]) : step.backend);
    EXPECT_EQ(step.reason.empty(), step.op != "reorder");
  }
  return plan;
}

TEST(Reorders, NchwHasOneAtEachEndOfARunOfOnednnOps) {
  constexpr DataFormat kNCHW = DataFormat::kNCHW;
  EXPECT_EQ(PlanOf("no", kNCHW), (Strings{"native", "to channels_last", "onednn", "to row_major"}));
  EXPECT_EQ(PlanOf("ooo", kNCHW),
            (Strings{"to channels_last", "onednn", "onednn", "onednn", "to row_major"}));
  EXPECT_EQ(PlanOf("on", kNCHW), (Strings{"to channels_last", "onednn", "to row_major", "native"}));
}

TEST(Reorders, NhwcHasNone) {
  EXPECT_EQ(PlanOf("no", kNHWC), (Strings{"native", "onednn"}));
  EXPECT_EQ(PlanOf("ooo", kNHWC), (Strings{"onednn", "onednn", "onednn"}));
  EXPECT_EQ(PlanOf("on", kNHWC), (Strings{"onednn", "native"}));
}

TEST(Reorders, ReadersShareOneAndElementwiseOpsPassTheLayoutAlong) {
  Net net;
  const Value x = net.In(Iota({1, 8, 4, 4}));
  const Value sum =
      net(Add{}, {net(MaxPool{.kernel = {2, 2}}, {x}), net(AvgPool{.kernel = {2, 2}}, {x})});
  net.Out(net(GlobalAvgPool{}, {net(Softplus{}, {sum})}));
  EXPECT_EQ(net.Plan(), (Strings{"reorder", "onednn max_pool", "onednn avg_pool", "onednn add",
                                 "native softplus", "onednn global_avg_pool"}));
}

TEST(Reorders, NchwAndNhwcMixInOneProgram) {
  Net net;
  const Value first =
      net(MaxPool{.kernel = {2, 1}, .strides = {2, 1}}, {net.In(Iota({1, 2, 2, 2}))});
  // [1,2,1,2] holds 2, 3, 6, 7. Read as NHWC, that is two rows of one pixel with two channels.
  net.Out(net(AvgPool{.kernel = {2, 1}, .data_format = kNHWC}, {first}));
  EXPECT_TRUE(net.Gives({{{1, 1, 1, 2}, {4, 5}}}));
}

TEST(Reorders, AnEagerResultKeepsItsLayoutForTheNextCall) {
  const Eager eager(DefaultRegistry());
  const MaxPool pool{.kernel = {2, 2}};
  const Tensor y = eager.Call(pool, F32(Iota({1, 8, 4, 4})));
  EXPECT_EQ(LayoutName(y.desc()), "channels_last");
  EXPECT_EQ(eager.Explain(pool, {y}).size(), 1);
}

}  // namespace
}  // namespace oarlock::test
