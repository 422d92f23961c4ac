// Tests the kernels of convolution and matmul.

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

OARLOCK_OP_TESTS(Conv, test) {
  const auto conv = [&](const Conv& op) -> OpTest& {
    return test(op)
        .Reference(InFormat(op.data_format, [op](const Arrays& in) { return NaiveConv(op, in); }))
        .MayDecline(kOnednnBackend, !HasBrgemm())
        .GradientMayDecline(kOnednnBackend, !HasBrgemm());
  };
  conv({})
      .Case({{2, 17, 4, 5}, {6, 17, 1, 1}, {6}})
      .Case({{1, 1, 3, 3}, {1, 1, 3, 3}})
      .Case({{0, 3, 4, 4}, {2, 3, 3, 3}})
      .Case({{1, 0, 2, 2}, {2, 0, 1, 1}, {2}})
      .Case({{1, 2, 2, 2}, {140, 2, 1, 1}});
  conv({.pads = {1, 1, 1, 1}})
      .Case({{1, 16, 12, 13}, {16, 16, 3, 3}, {16}})
      .Case({{1, 3, 3, 3}, {3, 3, 3, 3}});
  conv({.strides = {2, 1}, .pads = {0, 2, 1, 0}, .dilations = {1, 2}})
      .Case({{2, 3, 7, 6}, {8, 3, 3, 2}});
  conv({.pads = {3, 3, 3, 3}}).Case({{1, 4, 2, 2}, {4, 4, 2, 2}, {4}});
  conv({.pads = {1, 1, 1, 1}, .groups = 16})
      .Case({{1, 16, 5, 4}, {16, 1, 3, 3}, {16}})
      .Case({{1, 16, 3, 3}, {32, 1, 3, 3}});
  conv({.groups = 4})
      .Case({{2, 16, 4, 4}, {16, 4, 3, 3}, {16}})
      .Case({{1, 12, 3, 3}, {8, 3, 2, 2}});
  conv({.strides = {2}, .pads = {2, 1}, .dilations = {3}}).Case({{2, 5, 19}, {4, 5, 3}, {4}});
  conv({.strides = {1, 2, 1}, .pads = {1, 0, 1, 0, 1, 1}}).Case({{1, 3, 3, 4, 5}, {8, 3, 2, 3, 3}});
  conv({.pads = {1, 0, 0, 1}, .data_format = kNHWC}).Case({{2, 3, 3, 3}, {3, 3, 2, 2}, {3}});
  conv({.data_format = kNHWC})
      .Case({{2, 6, 3}, {4, 3, 2}})
      .Case({{1, 3, 4, 2, 3}, {2, 3, 2, 2, 1}});

  const auto back = [&](const Conv& op, const std::vector<Dims>& shapes) -> OpTest& {
    return conv(op).Case(shapes).CheckGradient();
  };
  back({.pads = {1, 1, 1, 1}}, {{2, 8, 3, 3}, {8, 8, 3, 3}, {8}});
  // oneDNN has only reference code for some weight gradients of so few channels.
  back({.strides = {2, 3}, .pads = {0, 2, 1, 0}, .dilations = {1, 2}}, {{2, 3, 5, 6}, {4, 3, 3, 2}})
      .GradientMayDecline(kOnednnBackend);
  back({.strides = {2, 2}, .pads = {1, 1, 1, 1}, .groups = 8}, {{1, 8, 4, 3}, {8, 1, 3, 3}});
  back({.strides = {2}, .pads = {3, 1}, .groups = 2}, {{2, 4, 70}, {6, 2, 2}, {6}})
      .GradientMayDecline(kOnednnBackend);
  back({.strides = {1, 2, 1}, .pads = {1, 0, 1, 0, 1, 1}}, {{1, 2, 2, 3, 2}, {3, 2, 2, 3, 2}})
      .GradientMayDecline(kOnednnBackend);
  back({.strides = {2, 2}, .data_format = kNHWC}, {{2, 3, 3, 3}, {3, 3, 1, 1}, {3}})
      .GradientMayDecline(kOnednnBackend);
  // These cases span more than one tile, first of weights and then of pixels.
  back({}, {{1, 131, 1}, {2, 131, 1}});
  back({}, {{1, 1, 140}, {1, 1, 2}});
  conv({})
      .Case({{0, 3, 2}, {2, 3, 1}, {2}})
      .Case({{1, 0, 2}, {2, 0, 1}, {2}})
      .MayDecline(kOnednnBackend)
      .CheckGradient();
  for (const auto& [mode, pads] : {std::pair(AutoPad::kSameUpper, Dims{0, 1, 1, 2}),
                                   std::pair(AutoPad::kSameLower, Dims{1, 2, 0, 1})}) {
    test(Conv{.strides = {2, 1}, .auto_pad = mode})
        .Case({{1, 3, 6, 5}, {2, 3, 3, 4}})
        .MayDecline(kOnednnBackend, !HasBrgemm())
        .GradientMayDecline(kOnednnBackend, !HasBrgemm())
        .CheckGradient()
        .Reference(
            [pads](const Arrays& in) { return NaiveConv({.strides = {2, 1}, .pads = pads}, in); });
  }
  test(Conv{.dilations = {2}, .auto_pad = AutoPad::kSame})
      .Case({{1, 3, 6}, {2, 3, 4}})
      .MayDecline(kOnednnBackend, !HasBrgemm())
      .GradientMayDecline(kOnednnBackend, !HasBrgemm())
      .CheckGradient()
      .Reference([](const Arrays& in) { return NaiveConv({.pads = {1, 2}}, in); });
}

// The expected results come from Paddle.
TEST(PaddlesSame, DropsTheDilationsOfBothConvolutions) {
  const auto gives = [](const Op& op, int64_t stride, const std::vector<double>& expected,
                        bool padded = false) {
    Net net;
    const Value x = padded ? net(Pad{{0, 0, 1, 0, 0, 0}}, {net.In({{1, 1, 4}, {2, 3, 4, 5}})})
                           : net.In({{1, 1, 5}, {1, 2, 3, 4, 5}});
    const Op same =
        op.With({{"auto_pad", "SAME"}, {"dilations", Dims{2}}, {"strides", Dims{stride}}});
    net.Out(net(same, {x, net.Const({{1, 1, 3}, {1, 10, 100}})}));
    return Holds(net.Run()[0], {{1, 1, std::ssize(expected)}, expected});
  };
  EXPECT_TRUE(gives(Conv{}, 1, {210, 321, 432, 543, 54}));
  EXPECT_TRUE(gives(Conv{}, 1, {200, 320, 432, 543, 54}, /*padded=*/true));
  EXPECT_TRUE(gives(Conv{}, 3, {321, 54}));
  EXPECT_TRUE(gives(ConvTranspose{}, 1, {12, 123, 234, 345, 450}));
  EXPECT_TRUE(gives(ConvTranspose{}, 2, {10, 102, 20, 203, 30, 304, 40, 405, 50}));
}

OARLOCK_OP_TESTS(Matmul, test) {
  const auto matmul = [&](const Matmul& op) -> OpTest& {
    return test(op).MayDecline(kOnednnBackend, !HasBrgemm());
  };
  matmul({})
      .Case({{5, 17}, {17, 3}})
      .Case({{2, 3, 4}, {4, 6}})
      .Case({{2, 1, 3, 4}, {3, 4, 2}})
      .Case({{2, 3, 4, 5}, {2, 3, 5, 4}})
      .Case({{3, 0}, {0, 4}})
      .Case({{0, 2}, {2, 4}})
      .Case({{2, 130}, {130, 3}})
      .Case({{130, 2}, {2, 3}})
      .Case({{3, 2}, {2, 130}})
      .Reference(NaiveMatmul);
  matmul({})
      .Case({{2, 3, 4}, {4, 2}})
      .Case({{2, 1, 3, 2}, {3, 2, 2}})
      .Case({{3, 2}, {2, 2, 4}})
      .Case({{3, 0}, {0, 4}})
      .Reference(NaiveMatmul)
      .CheckGradient();
  matmul({.transpose_x = true, .transpose_y = true})
      .CheckGradient()
      .Case({{2, 4, 3}, {5, 4}})
      .Reference([](const Arrays& in) {
        return NaiveMatmul({in[0].Transposed({0, 2, 1}), in[1].Transposed({1, 0})});
      });
  const auto vectors = [&](const Dims& x, const Dims& y, const Dims& result) {
    matmul({}).Case({x, y}).CheckGradient().Reference([result](Arrays in) {
      if (in[0].dims.size() == 1) in[0].dims = {1, in[0].dims[0]};
      if (in[1].dims.size() == 1) in[1].dims.push_back(1);
      return Array{result, NaiveMatmul(in).values};
    });
  };
  vectors({4}, {4}, {});
  vectors({4}, {2, 4, 3}, {2, 3});
  vectors({2, 3, 4}, {4}, {2, 3});
}

}  // namespace
}  // namespace oarlock::test
