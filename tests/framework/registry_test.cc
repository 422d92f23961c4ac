// Tests what a host adds to a registry, calls by name, and the options that steer the resolver.
#include <gtest/gtest.h>

#include <memory>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

// This kernel asks for channels-last data, and writes 42 everywhere.
Prepared Constant42(const Relu&, PrepareContext& p) {
  const Dims& dims = p.input(0).dims;
  if (dims.size() != 4) return Decline("only images");
  const Layout layout = Layout::ChannelsLast(dims);
  return Prepared(p).Want(0, layout).Give(0, layout).Run([](ExecutionContext& c) {
    std::fill_n(c.output(0).mutable_raw<float>(), c.output(0).size(), 42);
  });
}

TEST(Registry, AHostsBackendIsAskedFirstAndMayDecline) {
  auto registry = std::make_shared<Registry>(BuiltinRegistry());
  registry->AddBackend({.name = "npu", .priority = 200});
  registry->AddKernel<Relu>("npu", "answer", {DType::kF32}, Constant42);
  const Eager eager(registry);
  EXPECT_TRUE(Holds(eager.Call(Relu{}, F32(Iota({1, 2, 3, 4}))), Full({1, 2, 3, 4}, 42)));

  const StepInfo step = eager.Explain(Relu{}, {F32(Iota({3}))}).at(0);
  EXPECT_EQ(step.backend, "onednn");
  ASSERT_EQ(step.declined.size(), 2);
  EXPECT_EQ(step.declined[0].reason, "only images");
  EXPECT_EQ(step.declined[1].backend, "tuned");
}

TEST(Registry, RefusesDuplicatesAndUnknownNames) {
  Registry registry = BuiltinRegistry();
  EXPECT_TRUE(Throws([&] { registry.AddOp(Relu{}); }, "already registered"));
  EXPECT_TRUE(Throws([&] { registry.AddBackend({.name = "native"}); }, "already registered"));
  EXPECT_TRUE(
      Throws([&] { registry.AddKernel<Relu>("onednn", "eltwise", {DType::kF32}, Constant42); },
             "already registered"));
  EXPECT_TRUE(Throws([&] { registry.AddKernel<Relu>("gpu", "k", {DType::kF32}, Constant42); },
                     "no backend 'gpu'"));
}

TEST(CallByName, TakesAnAttributeMap) {
  const Eager eager(DefaultRegistry());
  const Tensor x = F32({{2}, {-2, 3}});
  EXPECT_TRUE(Holds(eager.CallByName("leaky_relu", {x}, {{"alpha", 0.5}})[0], {{2}, {-1, 3}}));
  EXPECT_TRUE(Holds(eager.CallByName("leaky_relu", {x}, {{"alpha", 2}})[0], {{2}, {-4, 3}}));
  EXPECT_TRUE(Holds(eager.CallByName("max_pool", {F32(Iota({1, 4, 2}))},
                                     {{"kernel", Dims{4}}, {"data_format", "NWC"}})[0],
                    {{1, 1, 2}, {6, 7}}));
}

TEST(CallByName, NamesWhatIsWrong) {
  const Eager eager(DefaultRegistry());
  const Tensor x = F32(Iota({2, 3}));
  EXPECT_TRUE(
      Throws([&] { eager.CallByName("rleu", {x}); }, "no op 'rleu'", ErrorCode::kUnsupported));
  EXPECT_TRUE(Throws([&] { eager.CallByName("softmax", {x}, {{"dim", 1}}); },
                     "no attribute 'dim'; it has axis"));
  EXPECT_TRUE(Throws([&] { eager.CallByName("softmax", {x}, {{"axis", 1.5}}); },
                     "'axis' needs an integer"));
  EXPECT_TRUE(Throws([&] { eager.CallByName("add", {x}); }, "add takes 2 inputs, not 1"));
  EXPECT_TRUE(Throws([&] { eager.CallByName("add", {x, F32(Iota({4}))}); }, "on f32[2,3], f32[4]"));
}

TEST(Options, OpListsMatchWholeNames) {
  Net net;
  const Value x = net.In(Iota({4}));
  net.Out(net(Relu{}, {x})).Out(net(Relu6{}, {x}));
  EXPECT_EQ(net.Plan({.onednn_ops_off = {"relu6"}}), (Strings{"onednn relu", "native relu6"}));
  EXPECT_EQ(net.Plan({.onednn_ops_off = {"relu"}}), (Strings{"native relu", "onednn relu6"}));
  EXPECT_EQ(net.Plan({.onednn_ops_on = {"relu"}}), (Strings{"onednn relu", "native relu6"}));
  EXPECT_EQ(net.Plan({.use_onednn = false, .onednn_ops_on = {"relu"}}),
            (Strings{"native relu", "native relu6"}));
  EXPECT_TRUE(Throws([&] { net.Plan({.onednn_ops_off = {"rel"}}); }, "unknown op: 'rel'",
                     ErrorCode::kInvalidOption));
}

}  // namespace
}  // namespace oarlock::test
