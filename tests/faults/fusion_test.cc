// Tests for bugs in aliasing and fusion that other oneDNN integrations have shipped.

#include <gtest/gtest.h>

#include <functional>
#include <utility>
#include <vector>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

const Dims kImage = {1, 16, 4, 4};

// Adds an identity convolution whose result is `y`.
Value ConvGiving(Net& net, const Array& y) {
  const int64_t c = y.dims[1];
  return net(Conv{}, {net.In(y), net.Const(Array::Generate({c, c, 1, 1}, [](const Dims& i) {
                        return i[0] == i[1] ? 1 : 0;
                      }))});
}
Array Channels(const std::vector<double>& values) {
  return {{1, std::ssize(values), 1, 1}, values};
}

TEST(FusionFaults, TheOutputAliasesAnInput) {
  Net net;
  const Value b = net(Abs{}, {net.In(Full(kImage, 3))});
  EXPECT_TRUE(net.Out(net(Mul{}, {ConvGiving(net, Full(kImage, 2)), b})).Gives({Full(kImage, 6)}));
  Tensor three = F32(Full(kImage, 3));
  Eager(DefaultRegistry()).CallInto(three, Sub{}, F32(Full(kImage, 5)), three);
  EXPECT_TRUE(Holds(three, Full(kImage, 2)));
}

TEST(FusionFaults, TheSumPostOpNeverOverwritesALiveValue) {
  for (const int kind : {0, 1, 2}) {
    Net net;
    const Tensor three = F32(Full(kImage, 3), Layout::ChannelsLast(kImage));
    const Value r = kind == 0   ? net.Const(three)
                    : kind == 1 ? net.In(three)
                                : net(Abs{}, {net.In(three)});
    net.Out(net(Mul{}, {net(Add{}, {ConvGiving(net, Full(kImage, 2)), r}), r})).Out(r);
    EXPECT_TRUE(net.Gives({Full(kImage, 15), Full(kImage, 3)})) << kind;
    EXPECT_TRUE(Holds(three, Full(kImage, 3)));
  }
}

TEST(FusionFaults, AResidualThatIsAlsoTheInputIsNotOverwritten) {
  Net net;
  const Value x = ConvGiving(net, Full(kImage, 1));
  const Value y = net(Conv{.pads = {0, 1, 0, 0}}, {x, net.Const(Full({16, 16, 1, 2}, 1))});
  EXPECT_TRUE(net.Out(net(Add{}, {y, x})).Gives({Array::Generate(kImage, [](const Dims& i) {
    return i[3] == 0 ? 17 : 33;
  })}));
}

TEST(FusionFaults, TheResidualHasAnotherShapeOrLayout) {
  const std::vector<std::pair<Dims, Dims>> cases = {{kImage, kImage},
                                                    {kImage, {1, 16, 1, 1}},
                                                    {kImage, {1, 1, 4, 4}},
                                                    {{1, 16, 1, 1}, {2, 16, 4, 4}}};
  for (const auto& [y, r] : cases) {
    for (const NamedLayout& layout : LayoutsFor(r)) {
      const Arrays in = {Random(y, 1), Random(r, 2)};
      Net net;
      const Value residual = net(Scale{}, {net.In(F32(in[1], layout.layout))});
      net.Out(net(Add{}, {ConvGiving(net, in[0]), residual}));
      EXPECT_TRUE(net.Gives({Broadcasting(std::plus<>())(in)})) << ToString(r) << layout.name;
    }
  }
}

TEST(FusionFaults, AFusedValueHasASecondReader) {
  for (const bool is_output : {false, true}) {
    Net net;
    const Value c = ConvGiving(net, Channels({-1, 2}));
    const Value relu = net(Relu{}, {c});
    net.Out(is_output ? c : net(Add{}, {c, relu})).Out(relu);
    EXPECT_TRUE(net.Gives({Channels({-1, is_output ? 2.0 : 4.0}), Channels({0, 2})}));
  }
}

TEST(FusionFaults, OperandOrder) {
  for (const auto& [op, expected] : {std::pair<Op, Array>(Sub{}, Channels({7, 6, 4})),
                                     std::pair<Op, Array>(Div{}, Channels({8, 4, 2}))}) {
    Net net;
    net.Out(net(op, {net.Const(Full({}, 8)), ConvGiving(net, Channels({1, 2, 4}))}));
    EXPECT_TRUE(net.Gives({expected}));
    EXPECT_EQ(net.Ops({.use_onednn = HasBrgemm()}), Strings{"fused_conv"});
  }
}

TEST(FusionFaults, PostOpOrderAndAttributes) {
  const Scale plus_three{.bias = 3};
  for (const auto& [ops, expected] : std::vector<std::pair<std::vector<Op>, double>>{
           {{plus_three, Relu{}}, 1}, {{Relu{}, plus_three}, 3}, {{LeakyRelu{0.3}}, -0.6}}) {
    Net net;
    Value y = ConvGiving(net, Full(kImage, -2));
    for (const Op& op : ops) y = net(op, {y});
    EXPECT_TRUE(net.Out(y).Gives({Full(kImage, expected)}));
    EXPECT_EQ(net.Ops(), Strings{"fused_conv"});
  }
}

TEST(FusionFaults, PreluWithASlopeForEachChannel) {
  const Array slopes = Array::Generate({17, 1, 1}, [](const Dims& i) { return (i[0] - 8) / 4.0; });
  for (const bool transposed : {false, true}) {
    Net net;
    const Value y = net(transposed ? Op(ConvTranspose{}) : Op(Conv{}),
                        {net.In(Full({2, 1, 3, 5}, -1)),
                         net.Const(Full(transposed ? Dims{1, 17, 1, 1} : Dims{17, 1, 1, 1}, 1))});
    net.Out(net(Prelu{}, {y, net.Const(slopes)}));
    EXPECT_TRUE(
        net.Gives({Array::Generate({2, 17, 3, 5}, [](const Dims& i) { return (8 - i[1]) / 4.0; })},
                  transposed && !HasBrgemm()));
  }
}

}  // namespace
}  // namespace oarlock::test
