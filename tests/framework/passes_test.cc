// Tests what the built-in passes and patterns make of a graph.

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

const Dims kImage = {1, 16, 3, 3};

Value Pointwise(Net& net, Value x, double weight = 1) {
  return net(Conv{}, {x, net.Const(Full({16, 16, 1, 1}, weight))});
}

TEST(Passes, FoldConstantsAndDropDeadAndDuplicateNodes) {
  Net net;
  const Value x = net.In(Full({3}, 4));
  net(Exp{}, {x});
  const Value two = net(Abs{}, {net.Const(Full({3}, -2))});
  net.Out(net(Mul{}, {net(Add{}, {net(Sqrt{}, {x}), net(Sqrt{}, {x})}), two}));
  EXPECT_TRUE(net.Gives({Full({3}, 8)}));
  EXPECT_EQ(net.Ops(), (Strings{"sqrt", "add", "mul"}));
  EXPECT_EQ(net.Ops({.passes_off = {"duplicate_nodes"}}).size(), 4);
  EXPECT_EQ(net.Ops({.passes_off = {"all"}}).size(), 6);
}

TEST(Passes, FoldIntoWeightsWithoutTouchingASharedConstant) {
  Net net;
  const Value w = net.Const(Full({16, 16, 1, 1}, 1));
  const auto vector = [&](double value) { return net.Const(Full({16}, value)); };
  const Value padded = net(Pad{{0, 0, 0, 1, 0, 0, 0, 0}}, {net.In(Full(kImage, 1))});
  const Value normal =
      net(BatchNorm{0}, {net(Conv{}, {padded, w}), vector(3), vector(5), vector(6), vector(4)});
  net.Out(net(Mul{.axis = 1}, {normal, net.Const(Iota({16}))}))
      .Out(net(Conv{}, {net.In(Full(kImage, 2)), w}));
  EXPECT_TRUE(net.Gives(
      {Array::Generate({1, 16, 3, 4}, [](const Dims& i) { return (i[3] == 0 ? -4 : 20) * i[1]; }),
       Full(kImage, 32)}));
  EXPECT_EQ(net.Ops(), (Strings{"conv", "conv"}));
}

TEST(Passes, FoldScalesIntoAGroupedConvTranspose) {
  const ConvTranspose op{.strides = {2}, .groups = 2};
  const Arrays in = {Random({1, 32, 3}, 1), Random({32, 16, 2}, 2)};
  const Array scales = Random({32, 1}, 3);
  Net net;
  net.Out(net(Mul{}, {net.Const(scales), net(op, {net.In(in[0]), net.Const(in[1])})}));
  EXPECT_TRUE(net.Gives({Broadcasting(std::multiplies<>())({NaiveConvTranspose(op, in), scales})},
                        !HasBrgemm()));
  EXPECT_EQ(net.Ops(), Strings{"conv_transpose"});
}

TEST(Passes, RebuildActivationsFromTheirPieces) {
  Net net;
  const Value x = net.In(Full({2}, 1));
  const auto with = [&](const Op& op, Value v, double number) {
    return net(op, {v, net.Const(Full({}, number))});
  };
  net.Out(
      with(Mul{}, net(Mul{}, {x, with(Add{}, net(Erf{}, {with(Div{}, x, 1.4142135)}), 1)}), 0.5));
  net.Out(net(Mul{}, {net(Sigmoid{}, {x}), x}));
  net.Out(with(Div{}, net(Mul{}, {x, net(Clip{0, 6}, {with(Add{}, x, 3)})}), 6));
  EXPECT_TRUE(net.Gives({Full({2}, 0.841344746), Full({2}, 0.731058579), Full({2}, 2.0 / 3)}));
  EXPECT_EQ(net.Ops(), (Strings{"gelu", "swish", "hard_swish"}));
}

TEST(Fusion, AChainPastTheLimitIsSplit) {
  Net net;
  Value y = Pointwise(net, net.In(Full(kImage, 1)));
  for (int i = 0; i < 34; ++i) y = net(Scale{.bias = 1}, {y});
  EXPECT_TRUE(net.Out(y).Gives({Full(kImage, 50)}));
  const StepInfo step = net.Steps().at(1);
  EXPECT_EQ(step.fused.size(), 33);
  EXPECT_THAT(step.not_fused, ::testing::Contains(::testing::HasSubstr("at most 32 post-ops")));
}

TEST(Fusion, AResidualIsSummedInPlaceOnlyIfNothingElseReadsIt) {
  for (const bool read_again : {false, true}) {
    Net net;
    const Value r = Pointwise(net, net.In(Full(kImage, 1)));
    net.Out(net(Relu{}, {net(Add{}, {r, Pointwise(net, net.In(Full(kImage, 2)))})}));
    if (read_again) net.Out(net(Scale{2}, {r}));
    const std::vector<StepInfo> steps = net.Steps();
    EXPECT_EQ(std::ranges::find(steps, "fused_conv", &StepInfo::op)->in_place, !read_again);
    EXPECT_TRUE(Holds(net.Run()[0], Full(kImage, 48)));
  }
}

TEST(Fusion, ReachesThroughNhwcViews) {
  Net net;
  const Value y = net(Conv{.data_format = kNHWC},
                      {net.In(Full({1, 3, 3, 16}, -1)), net.Const(Full({16, 16, 1, 1}, 1))});
  net.Out(net(Prelu{}, {y, net.Const(Iota({16}))}));
  EXPECT_TRUE(
      net.Gives({Array::Generate({1, 3, 3, 16}, [](const Dims& i) { return -16 * i[3]; })}));
  EXPECT_EQ(net.Plan(), Strings{"onednn fused_conv"});
}

TEST(Fusion, Int8WithAResidualAndWeightsThatAreQuantisedInTheGraph) {
  for (const Op& op : std::vector<Op>{Conv{}, ConvTranspose{}, Matmul{}}) {
    // Below AVX-512, only oneDNN's convolution takes such a chain in int8.
    const bool split = op.name() != "conv" && !HasAvx512();
    const Dims dims = {1, 16, 16, 16};
    const auto data = [&](Net& net, double value) {
      return net.Dequantized(net.In(Typed(DType::kU8, Full(dims, value))), DType::kU8, {0.5, 10});
    };
    Net net;
    const Value real =
        net.Const(Full(op.name() == "matmul" ? Dims{16, 16} : Dims{16, 16, 1, 1}, 1));
    const Value w =
        net.Dequantized(net.Quantized(real, DType::kI8, {0.25, 0}), DType::kI8, {0.25, 0});
    const Value biased = net(Add{}, {net(op, {data(net, 14), w}), net.Const(Full({1}, 3))});
    net.Out(net.Quantized(net(Relu{}, {net(Add{}, {data(net, 20), biased})}), DType::kU8, {2, 1}));
    EXPECT_TRUE(net.Gives({Full(dims, 21)}));
    if (split) continue;
    EXPECT_EQ(net.OnlyStep().patterns.back(), std::string(op.name()) + "_int8_residual");
  }
}

}  // namespace
}  // namespace oarlock::test
