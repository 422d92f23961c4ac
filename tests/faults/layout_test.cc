// Tests for bugs in layouts that other oneDNN integrations have shipped.
#include <gtest/gtest.h>

#include <cmath>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

// Adds a 1x1 NHWC convolution that leaves the values unchanged.
Value ThroughConv(Net& net, Value x, int64_t channels) {
  const Array eye = Array::Generate({channels, channels, 1, 1},
                                    [](const Dims& i) { return i[0] == i[1] ? 1 : 0; });
  return net(Conv{.data_format = kNHWC}, {x, net.Const(eye)});
}

TEST(LayoutFaults, AnOnednnOpIsLastInAnNhwcGraph) {
  Net net;
  const Value y = net(Conv{.data_format = kNHWC},
                      {net.In(Full({1, 4, 5, 3}, 1)), net.Const(Full({6, 3, 1, 1}, 1))});
  EXPECT_TRUE(net.Out(net(Gelu{}, {y})).Gives({Full({1, 4, 5, 6}, 2.9959503059)}));
}

TEST(LayoutFaults, AnOpWithNoDataFormatIsFirst) {
  const Array x = Iota({1, 4, 6, 3});
  const Array expected = Array::Generate(
      {1, 2, 3, 3}, [&](const Dims& i) { return x({0, 2 * i[1] + 1, 2 * i[2] + 1, i[3]}); });
  for (const Op& first :
       std::vector<Op>{Relu{}, LeakyRelu{}, Elu{}, Abs{}, Round{}, Clip{}, Scale{}, Max{}, Min{},
                       Prelu{}, Concat{}, Reorder{Format::kBlocked8}}) {
    Net net;
    const Value y = net(first, std::vector<Value>(first.model().arity().min_inputs, net.In(x)));
    net.Out(net(MaxPool{.kernel = {2, 2}, .strides = {2, 2}, .data_format = kNHWC}, {y}));
    EXPECT_TRUE(net.Gives({expected})) << ToString(first);
  }
}

TEST(LayoutFaults, BroadcastAgainstNhwcData) {
  Net net;
  const Array x = Iota({1, 3, 3, 3});
  const Array factors = {{3}, {1, 10, 100}};
  net.Out(net(Mul{}, {net(Relu{}, {ThroughConv(net, net.In(x), 3)}), net.In(factors)}));
  const Array expected = Broadcasting(std::multiplies<>())({x, factors});
  ASSERT_EQ(expected({0, 0, 0, 2}), 200);
  EXPECT_TRUE(net.Gives({expected}));
}

TEST(LayoutFaults, AxesAreReadInLogicalOrder) {
  Net net;
  const Array x = Iota({2, 1, 5, 3});
  const Value y = ThroughConv(net, net.In(x), 3);
  net.Out(net(Squeeze{{1}}, {y})).Out(net(Concat{1}, {y, y})).Out(net(ReduceSum{{2}}, {y}));
  EXPECT_TRUE(net.Gives({Iota({2, 5, 3}),
                         Array::Generate({2, 2, 5, 3}, x),
                         {{2, 1, 3}, {30, 35, 40, 105, 110, 115}}}));
}

TEST(LayoutFaults, AViewOfABlockedTensor) {
  const Dims dims = {2, 17, 2, 3};
  Net net;
  const Value x = net.In(F32(Iota(dims), Layout::Blocked(dims, 16)));
  EXPECT_TRUE(net.Out(net(Relu{}, {net(Reshape{{2, 102}}, {x})})).Gives({Iota({2, 102})}));
}

TEST(LayoutFaults, BlockedPaddingNeverLeaks) {
  const Dims dims = {1, 3, 4, 4};
  const std::vector<std::pair<Op, double>> cases = {
      {Log{}, 0}, {Exp{}, std::exp(1)}, {Sigmoid{}, 0.7310585786}, {Div{}, 1}};
  for (const auto& [op, value] : cases) {
    Net net;
    // This step fills the arena with NaNs, which would show if padding were later read.
    const Value nans = net(Sqrt{}, {net.In(Full({4096}, -1))});
    net.Out(net(ReduceSum{}, {nans}));
    const Value x = net(Reorder{Format::kBlocked16}, {net.In(Full(dims, 1))});
    const Value y = net(op, std::vector<Value>(op.model().arity().min_inputs, x));
    net.Out(net(Conv{}, {y, net.Const(Full({2, 3, 1, 1}, 1))}));
    EXPECT_TRUE(net.Gives({Full({}, std::nan("")), Full({1, 2, 4, 4}, 3 * value)})) << ToString(op);
  }
}

TEST(LayoutFaults, NoStateLeaksBetweenModels) {
  const Tensor x = F32(Iota({1, 2, 2, 2}));
  const Session nhwc(Single(MaxPool{.kernel = {2, 2}, .data_format = kNHWC}, {x}).program,
                     DefaultRegistry());
  const Session nchw(Single(MaxPool{.kernel = {2, 2}}, {x}).program, DefaultRegistry());
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(Holds(nhwc.Run({x})[0], {{1, 1, 1, 2}, {6, 7}}));
    EXPECT_TRUE(Holds(nchw.Run({x})[0], {{1, 2, 1, 1}, {3, 7}}));
  }
}

}  // namespace
}  // namespace oarlock::test
