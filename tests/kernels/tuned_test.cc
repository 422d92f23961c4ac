// Tests the tuned kernels on problems large enough for them, and the ops that only patterns make.

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

namespace tuned = oarlock::internal::kernels::tuned;

// Adds a record for the op alone. `with_post_ops` adds records with each kind of post-op that stays
// in registers, and with some that do not.
template <class Base>
void AddRecords(OpSuite& test, const char* kernel, const Base& op, const std::vector<Dims>& inputs,
                bool with_post_ops = false) {
  const bool needs_avx2 =
      std::string_view(kernel).starts_with("winograd") || std::string_view(kernel) == "depthwise";
  const auto record = [&](const Op& whole, const std::vector<Dims>& shapes) -> OpTest& {
    return test(whole).ForKernel(kernel).Case(shapes).MayDecline(kTunedBackend,
                                                                 needs_avx2 && !HasBrgemm());
  };
  record(op, inputs).Reference([op](const Arrays& in) { return Naive(op, in); });
  if (!with_post_ops) return;

  Inputs types;
  for (const Dims& dims : inputs) types.Add({DType::kF32, dims});
  const Dims result = Op(op).model().Infer(types)[0].dims;
  const int axis = std::is_same_v<Base, Matmul> ? result.size() - 1 : 1;
  Dims channels = Dims::Filled(result.size(), 1);
  channels[axis] = result[axis];
  const auto fused = [&](const std::vector<PostOp>& post_ops, const Dims& a, const Dims& b,
                         double (*tail)(double, double, double)) {
    std::vector<Dims> shapes = inputs;
    shapes.insert(shapes.end(), {a, b});
    record(Fused<Base>{op, {post_ops}}, shapes)
        .Range(1, -0.2, 0.2)
        .Reference([op, tail](const Arrays& in) {
          const size_t n = in.size() - 2;
          const Array y = Naive(op, {in.begin(), in.begin() + n});
          return Array::Generate(y.dims,
                                 [&](const Dims& i) { return tail(y(i), in[n](i), in[n + 1](i)); });
        });
  };
  fused({{Add{}}, {Clip{-8, 9}}, {Add{}, true}}, result, result,
        [](double y, double a, double b) { return std::clamp(y + a, -8.0, 9.0) + b; });
  fused({{Prelu{}}, {Abs{}}, {Sub{}, true}}, channels, result,
        [](double y, double a, double b) { return b - std::abs(y < 0 ? y * a : y); });
  fused({{Add{}}, {LeakyRelu{0.25}}, {Mul{}}}, channels, channels,
        [](double y, double a, double b) { return std::max(y + a, (y + a) / 4) * b; });
  const Dims one = Dims::Filled(result.size(), 1);
  fused({{Relu{}}, {Mul{}, true}, {Add{}}}, one, one,
        [](double y, double a, double b) { return a * std::max(y, 0.0) + b; });
  fused({{HardSwish{}}, {Add{}}, {Max{}}}, result, one, [](double y, double a, double b) {
    return std::max(y * std::clamp(y / 6 + 0.5, 0.0, 1.0) + a, b);
  });
}

OARLOCK_OP_TESTS(Direct, test) {
  const auto conv = [&](const Conv& op, const std::vector<Dims>& inputs, bool post_ops = false) {
    AddRecords(test, "direct", op, inputs, post_ops);
  };
  conv({}, {{2, 31, 3, 3}, {133, 31, 1, 1}, {133}}, true);
  conv({.strides = {2, 3}}, {{2, 70, 4, 5}, {60, 70, 1, 1}});
  conv({.strides = {2, 2}, .pads = {3, 3, 3, 3}}, {{3, 3, 15, 12}, {18, 3, 7, 7}, {18}});
  conv({.pads = {0, 2, 1, 0}, .dilations = {2, 3}}, {{2, 20, 7, 6}, {35, 20, 3, 2}});
  conv({.strides = {1, 2}}, {{1, 24, 5, 8}, {20, 24, 3, 3}});
  conv({.pads = {4, 4, 4, 4}}, {{1, 32, 1, 2}, {32, 32, 2, 2}, {32}});
  conv({.pads = {6, 6}, .dilations = {3}}, {{2, 16, 75}, {16, 16, 5}, {16}});
  conv({.strides = {2}, .pads = {1, 0}}, {{2, 40, 9}, {40, 40, 3}});
  conv({.pads = {0, 1, 0, 1}}, {{1, 40, 1, 9}, {40, 40, 1, 3}});
  // The sum is so deep that a panel of weights is processed in parts.
  conv({.pads = {1, 0, 1, 0}, .dilations = {1, 2}}, {{1, 400, 1, 3}, {50, 400, 3, 2}, {50}});

  AddRecords(test, "direct", Matmul{}, {{2, 7, 50}, {1, 50, 99}}, true);
  AddRecords(test, "direct", Matmul{}, {{2, 2100}, {2100, 60}}, true);
  AddRecords(test, "direct", Matmul{}, {{1, 64}, {64, 330}});
  AddRecords(test, "direct", Matmul{}, {{2300, 5}, {5, 12}});
}

OARLOCK_OP_TESTS(Winograd, test) {
  const auto conv = [&](const Dims& pads, const std::vector<Dims>& inputs, bool post_ops = false) {
    AddRecords(test, "winograd", Conv{.pads = pads}, inputs, post_ops);
  };
  conv({1, 1, 1, 1}, {{1, 19, 15, 14}, {13, 19, 3, 3}, {13}}, true);
  conv({0, 2, 2, 0}, {{3, 12, 10, 12}, {12, 12, 3, 3}});
  // The image has so few tiles that the kernel picks the smaller tile size.
  conv({1, 1, 1, 1}, {{1, 30, 7, 7}, {70, 30, 3, 3}, {70}});
  // There are so many weights that AVX-512 transforms them in registers.
  conv({1, 1, 1, 1}, {{1, 130, 7, 10}, {120, 130, 3, 3}, {120}});
}

OARLOCK_OP_TESTS(WinogradGroups, test) {
  for (const int64_t group : {4, 24, 32}) {
    AddRecords(test, "winograd", Conv{.pads = {1, 1, 1, 1}, .groups = 96 / group},
               {{1, 96, 16, 16}, {96, group, 3, 3}, {96}});
  }
}

OARLOCK_OP_TESTS(WinogradTransposed, test) {
  const auto transposed = [&](const ConvTranspose& op, const std::vector<Dims>& inputs,
                              bool post_ops = false) {
    AddRecords(test, "winograd", op, inputs, post_ops);
  };
  transposed({.strides = {2, 2}, .pads = {1, 1, 1, 1}}, {{2, 32, 8, 14}, {32, 15, 4, 4}, {15}},
             true);
  transposed({.strides = {3, 2}, .pads = {4, 0, 2, 1}, .output_padding = {2, 0}},
             {{1, 33, 11, 14}, {33, 30, 6, 4}});
  transposed({.pads = {1, 1, 1, 1}}, {{1, 19, 15, 14}, {19, 13, 3, 3}, {13}});
  transposed({.pads = {0, 3, 2, 0}, .output_padding = {2, 0}}, {{2, 16, 12, 13}, {16, 16, 3, 3}});
}

OARLOCK_OP_TESTS(WeightsGrad, test) {
  const auto record = [&](std::string_view kernel, const Conv& op, const Dims& x,
                          const Dims& weights) {
    Inputs types;
    for (const Dims& dims : {x, weights}) types.Add({DType::kF32, dims});
    test(ConvWeightsGrad{op, weights.Slice(2, weights.size())})
        .ForKernel(kernel)
        .MayDecline(kTunedBackend, kernel != "direct" && !HasBrgemm())
        .Case({x, op.Infer(types).dims})
        .Reference([=](const Arrays& in) {
          // The weights' gradient equals a convolution over the batch, with the strides and the
          // dilations swapped.
          Dims swap = Dims::Iota(x.size());
          std::swap(swap[0], swap[1]);
          const Array all = NaiveConv({op.dilations, op.pads, op.strides},
                                      {in[0].Transposed(swap), in[1].Transposed(swap)})
                                .Transposed(swap);
          return Array::Generate(weights, [&](const Dims& i) { return all(i); });
        });
  };
  record("direct", {.strides = {2, 2}, .pads = {3, 3, 3, 3}}, {3, 3, 25, 22}, {9, 3, 7, 7});
  record("direct", {.strides = {1, 2}, .pads = {0, 2, 1, 0}, .dilations = {2, 1}}, {2, 20, 7, 6},
         {35, 20, 3, 2});
  record("direct", {.pads = {2, 0}}, {2, 12, 250}, {8, 12, 3});
  // There are so many weights that the threads divide them up.
  record("direct", {}, {1, 380, 1, 3}, {350, 380, 1, 1});
  record("winograd", {.pads = {1, 1, 1, 1}}, {2, 51, 7, 8}, {19, 51, 3, 3});
  // This image needs several blocks of tiles.
  record("winograd", {.pads = {0, 2, 2, 0}}, {2, 8, 39, 43}, {8, 8, 3, 3});
}

OARLOCK_OP_TESTS(WinogradLine, test) {
  const auto conv = [&](const Conv& op, const std::vector<Dims>& inputs, bool post_ops = false) {
    AddRecords(test, "winograd_1d", op, inputs, post_ops);
  };
  conv({.pads = {1, 1}}, {{1, 30, 131}, {29, 30, 3}, {29}}, true);
  conv({.pads = {9, 4}, .dilations = {3}}, {{2, 20, 110}, {19, 20, 7}});
  conv({.pads = {0, 2, 0, 2}}, {{1, 70, 1, 150}, {70, 70, 1, 5}, {70}});
  // This input is long enough for several blocks.
  conv({.dilations = {5}}, {{1, 16, 1500}, {16, 16, 8}});
}

OARLOCK_OP_TESTS(Depthwise, test) {
  const auto conv = [&](Conv op, const Dims& x, const Dims& taps, bool post_ops = false) {
    op.groups = x[1];
    AddRecords(test, "depthwise", op, {x, oarlock::internal::Concatenate({x[1], 1}, taps), {x[1]}},
               post_ops);
  };
  conv({.pads = {1, 1, 1, 1}}, {1, 460, 2, 3}, {3, 3}, true);
  conv({.pads = {1, 1, 1, 1}}, {2, 21, 14, 27}, {3, 3});
  conv({.strides = {2, 2}, .pads = {0, 1, 1, 0}}, {1, 230, 6, 35}, {6, 3});
  conv({.pads = {2, 2, 2, 2}}, {1, 170, 3, 19}, {5, 5});
  conv({.strides = {1, 2}, .pads = {2, 2, 2, 2}}, {1, 170, 2, 37}, {5, 5});
  conv({.pads = {3, 3, 3, 3}}, {1, 84, 4, 20}, {7, 7});
  conv({.strides = {3}, .pads = {9, 2}, .dilations = {2}}, {2, 133, 100}, {31});
  conv({.strides = {2, 2}, .pads = {3, 3, 3, 3}}, {1, 84, 5, 35}, {7, 7});
  conv({.pads = {4, 4, 4, 4}}, {1, 52, 3, 19}, {9, 9});
  for (const int64_t filters : {180, 270})
    AddRecords(test, "depthwise", Conv{.pads = {2, 2, 2, 2}, .groups = 90},
               {{2, 90, 3, 5}, {filters, 1, 5, 5}, {filters}});
}

OARLOCK_OP_TESTS(Grouped, test) {
  AddRecords(test, "narrow_groups", Conv{.pads = {1, 1, 1, 1}, .groups = 5},
             {{1, 40, 4, 3}, {80, 8, 3, 3}, {80}}, true);
  AddRecords(test, "narrow_groups", Conv{.strides = {2, 2}, .pads = {0, 1, 1, 0}, .groups = 2},
             {{2, 6, 41, 30}, {38, 3, 3, 3}});
  AddRecords(test, "narrow_groups", Conv{.pads = {5, 9}, .dilations = {2}, .groups = 3},
             {{2, 3, 700}, {51, 1, 7}, {51}});
  AddRecords(test, "grouped", Conv{.groups = 2}, {{2, 60, 5, 3}, {150, 30, 1, 1}, {150}}, true);
}

OARLOCK_OP_TESTS(ActivatedGroupNorm, test) {
  test(tuned::ActivatedGroupNorm{{2, 0.01}, {{LeakyRelu{0.25}}}})
      .Case({{2, 22, 9, 13}, {22}, {22}})
      .Reference([](const Arrays& in) {
        return Elementwise([](double y) { return std::max(y, y / 4); })({NaiveGroupNorm(2, in)});
      });
}

OARLOCK_OP_TESTS(OverlapAdd, test) {
  const auto transposed = [&](const ConvTranspose& op, const std::vector<Dims>& inputs,
                              bool post_ops = false) {
    AddRecords(test, "overlap_add", op, inputs, post_ops);
  };
  transposed({.strides = {2, 2}, .pads = {1, 1, 1, 1}}, {{2, 24, 3, 2}, {24, 11, 4, 4}, {11}},
             true);
  transposed({.strides = {3, 3}, .pads = {4, 4, 4, 4}, .output_padding = {2, 2}},
             {{1, 56, 5, 6}, {56, 1, 9, 9}, {1}});
  transposed({.strides = {3, 2}, .pads = {2, 0, 0, 3}, .output_padding = {2, 1}},
             {{2, 20, 3, 4}, {20, 18, 4, 3}, {18}});
  transposed({}, {{3, 20, 1, 1}, {20, 20, 4, 4}});
  // This input is long enough for several blocks.
  transposed({.strides = {8}, .pads = {4, 4}}, {{2, 2, 150}, {2, 128, 16}});
  AddRecords(test, "overlap_add", Conv{.pads = {3, 2}}, {{2, 32, 300}, {1, 32, 7}, {1}}, true);
  AddRecords(test, "overlap_add", Conv{.pads = {1, 0, 2, 1}}, {{1, 350, 4, 5}, {2, 350, 3, 2}});
}

TEST(OverlapAddRing, GoesRound) {
  const ConvTranspose op{.pads = {2, 1, 0, 2}};
  const Arrays in = {Random({2, 1, 20, 40}, 1), Random({1, 32, 5, 5}, 2)};
  Net net;
  net.Out(net(op, {net.In(in[0]), net.Const(in[1])}));
  EXPECT_EQ(net.OnlyStep({.threads = 1}).kernel, "overlap_add");
  EXPECT_TRUE(Holds(net.Run({.threads = 1})[0], NaiveConvTranspose(op, in)));
}

TEST(OverlapAddRing, IsNeverFarLargerThanTheData) {
  Net net;
  net.Out(net(ConvTranspose{.pads = {15, 15}},
              {net.In(Full({1, 1, 62, 512}, 1)), net.Const(Full({1, 3, 31, 31}, 1))}));
  EXPECT_NE(net.OnlyStep({.threads = 2}).kernel, "overlap_add");
}

TEST(TunedKernels, GroupsArePartOfTheKeyOfPackedWeights) {
  const Array weights = Random({32, 4, 3, 3}, 1);
  Net net;
  const Value w = net.Const(weights);
  Arrays expected;
  for (const int64_t groups : {1, 8}) {
    const Array x = Random({1, 4 * groups, 26, 26}, 2);
    net.Out(net(Conv{.groups = groups}, {net.In(x), w}));
    expected.push_back(NaiveConv({.groups = groups}, {x, weights}));
  }
  EXPECT_TRUE(net.Gives(expected));
}

TEST(TunedKernels, HugeWindowsDoNotOverflow) {
  constexpr int64_t kFar = int64_t{1} << 28;
  const auto gives = [](const Conv& op, const Dims& x, const Dims& w) {
    const Arrays in = {Random(x, 1), Random(w, 2)};
    Net net;
    net.Out(net(op, {net.In(in[0]), net.Const(in[1])}));
    return net.Gives({NaiveConv(op, in)}, /*native_only=*/true);
  };
  EXPECT_TRUE(gives({.pads = {0, 0, kFar - 2, kFar - 1}, .dilations = {kFar - 2, kFar - 1}},
                    {1, 64, 1, 1}, {64, 64, 2, 2}));
  EXPECT_TRUE(gives({.strides = {4 * kFar, 4 * kFar}}, {1, 64, 2, 2}, {64, 64, 2, 2}));
  EXPECT_TRUE(gives({.strides = {1, 4 * kFar}, .groups = 512}, {1, 512, 3, 3}, {512, 1, 3, 3}));
}

OARLOCK_OP_TESTS(PrologueConv, test) {
  const auto record = [&](const Conv& op, const Dims& x, const Dims& weights, const Dims& gate,
                          const Dims& result, std::string_view kernel = "direct") {
    test(tuned::PrologueConv{{{Mul{}}, {Scale{1, 2}}}, {op, {{{Add{}}}}}})
        .ForKernel(kernel)
        .MayDecline(kTunedBackend, kernel != "direct" && !HasBrgemm())
        .Case({x, weights, {weights[0]}, gate, result})
        .Reference([op](const Arrays& in) {
          // The padding stays zero, though the pre-ops would make it 2.
          const Array x =
              Broadcasting([](double a, double b) { return a * b + 2; })({in[0], in[3]});
          return Broadcasting(std::plus())({NaiveConv(op, {x, in[1], in[2]}), in[4]});
        });
  };
  record({}, {2, 70, 5, 3}, {60, 70, 1, 1}, {2, 70, 1, 1}, {2, 60, 5, 3});
  record({.strides = {2, 1}, .pads = {1, 1, 0, 1}}, {2, 24, 4, 3}, {20, 24, 3, 3}, {1, 1, 4, 3},
         {2, 20, 2, 3});
  record({.pads = {2, 2}, .dilations = {2}}, {2, 40, 9}, {36, 40, 3}, {2, 40, 9}, {2, 36, 9});
  record({.pads = {2, 2}, .dilations = {2}}, {2, 32, 128}, {32, 32, 3}, {2, 32, 1}, {2, 32, 128},
         "winograd_1d");
}

OARLOCK_OP_TESTS(JoinedConv, test) {
  const auto record = [&](std::string_view kernel, const Dims& x, const Dims& weights, bool gated) {
    Dims second = x;
    second[1] = 16;
    Dims third = x;
    third[1] = weights[1] - x[1] - 16;
    tuned::PrologueConv op{.more_parts = 2};
    op.conv.base.pads = Dims::Filled(2 * (x.size() - 2), weights[2] / 2);
    std::vector<Dims> shapes = {x, weights, {weights[0]}, second, third};
    if (gated) {
      op.pre_ops = {{Mul{}}};
      shapes.push_back(Dims::Filled(x.size(), 1));
      shapes.back()[1] = weights[1];
    }
    test(op)
        .ForKernel(kernel)
        .MayDecline(kTunedBackend, kernel != "direct" && !HasBrgemm())
        .Case(shapes)
        .Reference([op, gated](const Arrays& in) {
          Array x = NaiveConcat(1, {in[0], in[3], in[4]});
          if (gated) x = Broadcasting(std::multiplies())({x, in[5]});
          return NaiveConv(op.conv.base, {x, in[1], in[2]});
        });
  };
  record("direct", {2, 41, 9, 7}, {60, 70, 1, 1}, true);
  record("direct", {2, 3, 4, 3}, {24, 20, 3, 3}, false);
  record("winograd", {1, 16, 12, 11}, {13, 35, 3, 3}, false);
  record("winograd", {1, 96, 7, 10}, {120, 130, 3, 3}, false);
  record("winograd_1d", {1, 9, 128}, {32, 32, 3}, true);
}

OARLOCK_OP_TESTS(DepthwiseBlock, test) {
  const auto record = [&](Conv op, const Dims& x, int64_t channels, int64_t taps) {
    op.groups = channels;
    test(tuned::DepthwiseBlock{{{Relu{}}, {Scale{0.1, 1}}}, op, {{Abs{}}, {Scale{2, 1}}}})
        .ForKernel("depthwise")
        .MayDecline(kTunedBackend, !HasBrgemm())
        .Case({x, {channels, x[1], 1, 1}, {channels}, {channels, 1, taps, taps}, {channels}})
        .Reference([op](const Arrays& in) {
          const Array wide = Elementwise([](double y) { return std::max(y, 0.0) / 10 + 1; })(
              {NaiveConv({}, {in[0], in[1], in[2]})});
          return Elementwise([](double y) { return 2 * std::abs(y) + 1; })(
              {NaiveConv(op, {wide, in[3], in[4]})});
        });
  };
  record({.pads = {1, 1, 1, 1}}, {2, 30, 3, 4}, 140, 3);
  // This image is tall enough for several bands of rows.
  record({.strides = {2, 2}, .pads = {2, 2, 2, 2}}, {1, 14, 41, 6}, 40, 5);
}

OARLOCK_OP_TESTS(Attention, test) {
  test(tuned::Attention{0.3})
      .Case({{2, 3, 5, 8}, {2, 3, 8, 7}, {2, 3, 7, 6}})
      .Case({{2, 2, 3, 5}, {2, 1, 5, 20}, {1, 2, 20, 17}, {2, 1, 1, 20}})
      .Case({{1, 53, 4}, {1, 4, 70}, {1, 70, 3}, {1, 53, 70}})
      .Case({{2, 1, 2}, {2, 2, 1}, {2, 1, 1}, {2, 1, 1}})
      .Case({{3, 2}, {2, 4}, {4, 2}, {3, 1}})
      .Reference([](const Arrays& in) {
        const Array products = NaiveMatmul({in[0], in[1]});
        const Array scores = Array::Generate(products.dims, [&](const Dims& i) {
          return 0.3 * products(i) + (in.size() == 4 ? in[3](i) : 0);
        });
        return NaiveMatmul({NaiveSoftmax(scores, scores.dims.size() - 1, /*log=*/false), in[2]});
      });
}

OARLOCK_OP_TESTS(GroupedAttention, test) {
  test(tuned::Attention{.scale = 0.3, .group_size = 3})
      .Case({{2, 6, 1, 72}, {2, 2, 72, 13}, {2, 2, 13, 85}})
      .Case({{1, 3, 7, 4}, {1, 1, 4, 9}, {1, 1, 9, 5}})
      .Reference([](const Arrays& in) {
        const auto repeated = [&](const Array& x) {
          return Array::Generate({x.dims[0], 3 * x.dims[1], x.dims[2], x.dims[3]},
                                 [&](const Dims& i) { return x({i[0], i[1] / 3, i[2], i[3]}); });
        };
        Array scores = NaiveMatmul({in[0], repeated(in[1])});
        for (double& score : scores.values) score *= 0.3;
        return NaiveMatmul({NaiveSoftmax(scores, 3, /*log=*/false), repeated(in[2])});
      });
}

OARLOCK_OP_TESTS(Rotary, test) {
  test(tuned::Rotary{})
      .Case({{2, 3, 5, 18}, {2, 1, 5, 18}, {1, 1, 5, 18}})
      .Case({{2}, {2}, {2}})
      .Reference([](const Arrays& in) {
        const int last = in[0].dims.size() - 1;
        const int64_t half = in[0].dims[last] / 2;
        return Array::Generate(in[0].dims, [&](const Dims& i) {
          Dims partner = i;
          partner[last] = (i[last] + half) % (2 * half);
          return in[0](i) * in[1](i) + (i[last] < half ? -1 : 1) * in[0](partner) * in[2](i);
        });
      });
}

OARLOCK_OP_TESTS(ZeroNan, test) {
  test(tuned::ZeroNan{})
      .Shapes({{2, 3, 5}})
      .Adjust([](Arrays& in) { in[0].values[7] = std::nan(""); })
      .Reference(Elementwise([](double x) { return std::isnan(x) ? 0 : x; }));
}

TEST(FewRows, TakeEveryPostOpAndALongSum) {
  for (const auto& [rows, depth] : {std::pair(1, 4200), {3, 130}, {6, 130}, {8, 131}}) {
    const Arrays in = {Random({rows, depth}, 1), Random({depth, 43}, 2), Random({1, 43}, 3),
                       Random({rows, 43}, 4)};
    Net net;
    const Value product = net(Matmul{}, {net.In(in[0]), net.Const(in[1])});
    const Value positive = net(Relu{}, {net(Add{}, {product, net.Const(in[2])})});
    net.Out(net(Mul{}, {net(Sigmoid{}, {net(Add{}, {positive, net.In(in[3])})}), net.In(in[3])}));
    const Array sums = NaiveMatmul({in[0], in[1]});
    EXPECT_EQ(net.OnlyStep().kernel, "direct");
    EXPECT_TRUE(Holds(net.Run()[0], Array::Generate(sums.dims, [&](const Dims& i) {
                        return in[3](i) /
                               (1 + std::exp(-std::max(sums(i) + in[2](i), 0.0) - in[3](i)));
                      })));
  }
}

OARLOCK_OP_TESTS(FakeQuantize, test) {
  test(oarlock::internal::FakeQuantize{.scale = 1.0 / 64, .lowest = -100})
      .Shapes({{2, 17, 3, 5}, {}})
      .Reference(Elementwise(
          [](double x) { return std::clamp(std::nearbyint(x * 64), -100.0, 155.0) / 64; }));
}

OARLOCK_OP_TESTS(Chain, test) {
  test(tuned::Chain{{{Sub{}, true}, {Relu{}}, {Mul{}}}})
      .Case({{2, 16, 3, 5}, {1, 16, 1, 1}, {2, 16, 3, 5}})
      .Case({{2, 3, 37, 41}, {2, 1, 37, 1}, {1, 3, 1, 41}})
      .Case({{}, {}, {}})
      .Reference([](const Arrays& in) {
        return Array::Generate(in[0].dims, [&](const Dims& i) {
          return std::max(in[1](i) - in[0](i), 0.0) * in[2](i);
        });
      });
}

}  // namespace
}  // namespace oarlock::test
