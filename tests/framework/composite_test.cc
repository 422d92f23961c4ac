// Tests the patterns that make ops for the tuned kernels, and the option that turns kernels off.

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

const Dims kLarge = {1, 16, 23, 23};

Array Product(const Array& a, const Array& b) { return Broadcasting(std::multiplies())({a, b}); }

TEST(Attention, TakesItsScalesAndAMask) {
  const Arrays in = {Random({2, 3, 5, 8}, 1), Random({2, 3, 8, 7}, 2), Random({2, 3, 7, 4}, 3),
                     Random({2, 1, 1, 7}, 4)};
  Net net;
  const Value queries = net(Mul{}, {net.Const(Full({}, 3)), net.In(in[0])});
  const Value scores =
      net(Div{}, {net(Matmul{}, {queries, net.In(in[1])}), net.Const(Full({}, 4))});
  const Value values = net.In(in[2]);
  net.Out(net(Matmul{}, {net(Softmax{}, {net(Add{}, {net.In(in[3]), scores})}), values}));
  const Array masked = Broadcasting([](double a, double b) { return 0.75 * a + b; })(
      {NaiveMatmul({in[0], in[1]}), in[3]});
  EXPECT_TRUE(net.Gives({NaiveMatmul({NaiveSoftmax(masked, 3, false), in[2]})}, kNativeOnly));
  EXPECT_EQ(net.Ops(), Strings{"fused_attention"});
}

TEST(Attention, IsNotMadeOfASoftmaxOverTheQueries) {
  const Array x = Random({2, 5, 5}, 1);
  Net net;
  const Value in = net.In(x);
  net.Out(net(Matmul{}, {net(Softmax{1}, {net(Matmul{}, {in, in})}), in}));
  EXPECT_TRUE(net.Gives({NaiveMatmul({NaiveSoftmax(NaiveMatmul({x, x}), 1, false), x})}));
}

TEST(Chains, KeepOperandOrderAndStartAtABatchNorm) {
  const Array x = Random(kLarge, 1);
  const Array mean = Random({16}, 2);
  const Array rows = Random({23, 1}, 3);
  Net net;
  const Value normal =
      net(BatchNorm{0}, {net.In(x), net.Const(Full({16}, 3)), net.Const(Full({16}, 1)),
                         net.Const(mean), net.Const(Full({16}, 4))});
  net.Out(net(Sub{}, {net.In(rows), net(Relu{}, {normal})}));
  const Array expected = Array::Generate(kLarge, [&](const Dims& i) {
    return rows({i[2], 0}) - std::max(1.5 * (x(i) - mean({i[1]})) + 1, 0.0);
  });
  EXPECT_TRUE(net.Gives({expected}, kNativeOnly));
  EXPECT_EQ(net.Ops(), Strings{"fused_elementwise"});
}

TEST(Chains, OneMayStartAtTheResultOfAnother) {
  const Array x = Random(kLarge, 1);
  Net net;
  const Value first = net(Abs{}, {net(Scale{2, -1}, {net.In(x)})});
  net.Out(net(Sub{}, {net(Scale{3, 1}, {first}), first}));
  EXPECT_TRUE(net.Gives({Elementwise([](double y) { return 2 * std::abs(2 * y - 1) + 1; })({x})},
                        kNativeOnly));
  EXPECT_EQ(net.Ops(), (Strings{"fused_elementwise", "fused_elementwise"}));
}

TEST(InputOps, AGateJoinsTheConvolutionThatReadsIt) {
  const Arrays in = {Random(kLarge, 1), Random({1, 16, 1, 1}, 2), Random({24, 16, 1, 1}, 3)};
  Net net;
  const Value gated = net(Mul{}, {net.In(in[0]), net.In(in[1])});
  net.Out(net(Relu{}, {net(Conv{}, {gated, net.Const(in[2])})}));
  EXPECT_TRUE(net.Gives({Rectified(NaiveConv({}, {Product(in[0], in[1]), in[2]}))}, kNativeOnly));
  EXPECT_EQ(net.Ops(), Strings{"fused_input_conv"});
  EXPECT_EQ(net.Ops(Untuned()), (Strings{"mul", "fused_conv"}));
}

TEST(InputOps, AConcatOfChannelsIsReadInItsParts) {
  const Arrays in = {Random(kLarge, 1), Random(kLarge, 2), Random({24, 32, 1, 1}, 3)};
  for (const bool read_again : {false, true}) {
    Net net;
    const Value first = net.In(in[0]);
    const Value inner = net(Concat{1}, {first, net.In(in[1])});
    net.Out(net(Conv{}, {net(Relu{}, {inner}), net.Const(in[2])}));
    const Array x = NaiveConcat(1, {in[0], in[1]});
    Arrays expected = {NaiveConv({}, {Rectified(x), in[2]})};
    if (read_again) {
      net.Out(inner);
      expected.push_back(x);
    }
    EXPECT_TRUE(net.Gives(expected));
    EXPECT_EQ(net.Ops() == Strings{"fused_input_conv"}, !read_again);
  }
}

TEST(DepthwiseBlocks, JoinTwoConvolutions) {
  const Conv depthwise{.strides = {2, 2}, .pads = {1, 1, 1, 1}, .groups = 40};
  const Arrays in = {Random(kLarge, 1), Random({40, 16, 1, 1}, 2), Random({40}, 3),
                     Random({40, 1, 3, 3}, 4), Random({40}, 5)};
  Net net;
  const Value wide =
      net(Relu{}, {net(Conv{}, {net.In(in[0]), net.Const(in[1]), net.Const(in[2])})});
  net.Out(net(depthwise, {wide, net.Const(in[3]), net.Const(in[4])}));
  const Array widened = Rectified(NaiveConv({}, {in[0], in[1], in[2]}));
  EXPECT_TRUE(net.Gives({NaiveConv(depthwise, {widened, in[3], in[4]})}, kNativeOnly));
  EXPECT_EQ(net.Ops() == Strings{"fused_depthwise_block"}, HasBrgemm());
}

TEST(Rounding, IsAQuantizeAndItsDequantize) {
  for (const int zero_point : {3, 4}) {
    Net net;
    const Value x = net.In({{6}, {std::nan(""), -100, 0.25, 0.75, 1.1, 100}});
    net.Out(net.Dequantized(net.Quantized(x, DType::kI8, {0.5, 3}), DType::kI8, {0.5, zero_point}));
    const auto shifted = Elementwise([&](double y) { return y + (3 - zero_point) / 2.0; });
    EXPECT_TRUE(net.Gives({shifted({{{6}, {-65.5, -65.5, 0, 1, 1, 62}}})}, kNativeOnly));
    EXPECT_EQ(net.Ops() == Strings{"fused_rounding"}, zero_point == 3);
  }
}

TEST(KernelsOff, TakesANameOrAllThatAreTuned) {
  Net net;
  net.Out(net(Conv{}, {net.In(Random({1, 32, 26, 26}, 1)), net.Const(Random({32, 32, 3, 3}, 2))}));
  EXPECT_EQ(net.OnlyStep().kernel, HasBrgemm() ? "winograd" : "direct");
  EXPECT_EQ(net.OnlyStep({.strict_math = true}).kernel, "direct");
  EXPECT_EQ(net.OnlyStep({.kernels_off = {"winograd"}}).kernel, "direct");
  EXPECT_EQ(net.OnlyStep(Untuned()).backend, "onednn");
  EXPECT_TRUE(Throws([&] { net.Run({.kernels_off = {"wino"}}); }, "kernels_off names 'wino'",
                     ErrorCode::kInvalidOption));
}

}  // namespace
}  // namespace oarlock::test
