// Tests the patterns that merge branches or restate ops by way of views, and slices that are not
// copied.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

using ::testing::Contains;
using ::testing::Not;

Array Sum(const Array& a, const Array& b) { return Broadcasting(std::plus<>())({a, b}); }

// A value of a net, with what it must hold.
struct Known {
  Value value;
  Array array;
};

Known Input(Net& net, const Dims& dims, uint32_t seed = 1) {
  const Array x = Random(dims, seed);
  return {net.In(x), x};
}

Known Convolved(Net& net, const Conv& op, const Known& x, const Dims& weights, uint32_t seed) {
  const Arrays in = {x.array, Random(weights, seed), Random({weights[0]}, seed + 100)};
  return {net(op, {x.value, net.Const(in[1]), net.Const(in[2])}), NaiveConv(op, in)};
}

Known Normalized(Net& net, const Known& x, uint32_t seed) {
  const Dims channels = {x.array.dims[1]};
  const Array scale = Random(channels, seed);
  const Array bias = Random(channels, seed + 1);
  const Array mean = Random(channels, seed + 2);
  return {net(BatchNorm{1}, {x.value, net.Const(scale), net.Const(bias), net.Const(mean),
                             net.Const(Full(channels, 3))}),
          Array::Generate(x.array.dims, [&](const Dims& i) {
            return (x.array(i) - mean.values[i[1]]) / 2 * scale.values[i[1]] + bias.values[i[1]];
          })};
}

Known Added(Net& net, const Known& a, const Known& b) {
  return {net(Add{}, {a.value, b.value}), Sum(a.array, b.array)};
}

Known Reshaped(Net& net, const Known& x, const Dims& dims) {
  return {net(Reshape{dims}, {x.value}), {dims, x.array.values}};
}

TEST(Branches, BecomeOneConvolution) {
  for (const int64_t groups : {1, 2, 32}) {
    Net net;
    const Known x = Input(net, {2, 32, 5, 6});
    const int64_t width = 32 / groups;
    const Known point = Convolved(net, {.groups = groups}, x, {32, width, 1, 1}, 2);
    const Known row = Convolved(net, {.pads = {0, 2, 0, 2}, .dilations = {1, 2}, .groups = groups},
                                x, {32, width, 1, 3}, 3);
    const Known square =
        Normalized(net,
                   Convolved(net, {.pads = {1, 2, 1, 2}, .dilations = {1, 2}, .groups = groups}, x,
                             {32, width, 3, 3}, 4),
                   5);
    const Known sum = Added(net, row, Added(net, Added(net, point, Normalized(net, x, 8)), square));
    const Known other = Normalized(net, x, 11);
    net.Out(net(Sub{}, {sum.value, other.value}));
    EXPECT_TRUE(net.Gives({Broadcasting(std::minus<>())({sum.array, other.array})}));
    EXPECT_EQ(net.Ops(), Strings{"conv"});
  }
}

TEST(Branches, StayApartUnlessOneWindowHoldsTheOther) {
  for (const auto& [op, weights] :
       {std::pair(Conv{.pads = {1, 0, 1, 0}}, Dims{16, 16, 3, 1}),
        std::pair(Conv{.pads = {0, 2, 0, 2}, .dilations = {1, 2}}, Dims{16, 16, 1, 3}),
        std::pair(Conv{.pads = {0, 0, 0, 2}}, Dims{16, 16, 1, 3}),
        std::pair(Conv{.groups = 2}, Dims{16, 8, 1, 1})}) {
    Net net;
    const Known x = Input(net, {1, 16, 4, 5});
    const Known sum = Added(net, Convolved(net, {.pads = {0, 1, 0, 1}}, x, {16, 16, 1, 3}, 2),
                            Convolved(net, op, x, weights, 3));
    EXPECT_TRUE(net.Out(sum.value).Gives({sum.array}));
    EXPECT_EQ(net.Ops().size(), 2);
  }
}

TEST(Branches, MayBeOneAndTheSame) {
  Net net;
  const Known y = Convolved(net, {}, Input(net, {1, 16, 3, 3}), {16, 16, 1, 1}, 2);
  EXPECT_TRUE(net.Out(Added(net, y, y).value).Gives({Sum(y.array, y.array)}));
}

TEST(BatchNorms, FoldIntoAMatmulThroughReshapes) {
  Net net;
  const Known x = Input(net, {2, 5, 16});
  const Array weights = Random({16, 24}, 2);
  const Known product{net(Matmul{}, {x.value, net.Const(weights)}),
                      NaiveMatmul({x.array, weights})};
  const Known y = Reshaped(net, Normalized(net, Reshaped(net, product, {10, 24}), 3), {2, 5, 24});
  EXPECT_TRUE(net.Out(net(Relu{}, {y.value})).Gives({Rectified(y.array)}));
  EXPECT_THAT(net.Ops(), Not(Contains("batch_norm")));
  EXPECT_EQ(net.Ops().size(), HasBrgemm() ? 1 : 3);
}

TEST(BatchNorms, FoldIntoThePartsOfAConcat) {
  Net net;
  const Known x = Input(net, {1, 16, 3, 4});
  const Known a = Convolved(net, {}, x, {16, 16, 1, 1}, 2);
  const Known b = Convolved(net, {.pads = {1, 1, 1, 1}}, x, {8, 16, 3, 3}, 3);
  const Known y =
      Normalized(net, {net(Concat{1}, {a.value, b.value}), NaiveConcat(1, {a.array, b.array})}, 4);
  EXPECT_TRUE(net.Out(net(Relu{}, {y.value})).Gives({Rectified(y.array)}));
  EXPECT_EQ(net.Ops(), (Strings{"fused_conv", "fused_conv", "concat"}));
}

TEST(BatchNorms, OfWeightsAreComputedOnce) {
  Net net;
  const Array weights{{1, 2, 2}, {1, 3, -4, 4}};
  const Value unit = net.program.AddMany(
      BatchNormTraining{0},
      {net.Const(weights), net.Const(Full({2}, 1)), net.Const(Full({2}, 0))})[0];
  net.Out(net(Mul{}, {net.In(Iota({1, 2, 2})), unit}));
  EXPECT_TRUE(net.Gives({{{1, 2, 2}, {0, 1, -2, 3}}}));
  EXPECT_EQ(net.Ops(), Strings{"mul"});
}

TEST(GroupNorms, AreRebuiltFromAnInstanceNormAndTakeTheirActivation) {
  Net net;
  const Known x = Input(net, {2, 12, 20, 21});
  const Array scale = Random({12, 1, 1}, 2);
  const Array bias = Random({12, 1, 1}, 3);
  const Value unit =
      net(Reshape{x.array.dims}, {net(InstanceNorm{0.01}, {net(Reshape{{0, 3, -1}}, {x.value})})});
  net.Out(net(Relu{}, {net(Add{}, {net(Mul{}, {unit, net.Const(scale)}), net.Const(bias)})}));
  EXPECT_TRUE(net.Gives({Rectified(NaiveGroupNorm(3, {x.array, scale, bias}))}));
  EXPECT_EQ(net.Ops(), Strings{"fused_group_norm"});
}

TEST(ExpandedIndices, MoveWholeRows) {
  Net net;
  const Value x = net.In(Iota({3, 2}));
  const Value rows = net(Expand{{2, 2}}, {net.In(Tensor::FromVector<int64_t>({2, 1}, {-1, 0}))});
  const Value picked = net(GatherElements{0}, {x, rows});
  net.Out(picked).Out(net(ScatterElements{0, ScatterReduction::kAdd}, {x, rows, picked}));
  EXPECT_TRUE(net.Gives({{{2, 2}, {4, 5, 0, 1}}, {{3, 2}, {0, 2, 2, 3, 8, 10}}}, kNativeOnly));
  EXPECT_EQ(net.Ops(), (Strings{"gather_nd", "scatter_nd"}));
}

TEST(ExpandedIndices, MayDifferBetweenSamples) {
  Net net;
  const Value rows = net.In(Tensor::FromVector<int64_t>({2, 1, 1}, {2, 0}));
  net.Out(net(GatherElements{1}, {net.In(Iota({2, 3, 2})), net(Expand{{2, 1, 2}}, {rows})}));
  EXPECT_TRUE(net.Gives({{{2, 1, 2}, {4, 5, 6, 7}}}, kNativeOnly));
  EXPECT_EQ(net.Ops(), Strings{"gather_nd"});
}

TEST(ChannelShuffles, AreRebuiltFromATranspose) {
  Net net;
  const Known x = Input(net, {2, 6, 2, 4});
  net.Out(net(Reshape{x.array.dims},
              {net(Transpose{{0, 2, 1, 3, 4}}, {net(Reshape{{2, 2, 3, 2, 4}}, {x.value})})}));
  EXPECT_TRUE(
      Holds(net.Run()[0],
            {x.array.dims, Array{{2, 2, 3, 8}, x.array.values}.Transposed({0, 2, 1, 3}).values}));
  EXPECT_EQ(net.Ops(), Strings{"channel_shuffle"});
}

TEST(Expands, AreLeftToTheOpThatBroadcasts) {
  Net net;
  const Known x = Input(net, {3, 4});
  const Known column = Input(net, {3, 1}, 2);
  net.Out(net(Sub{}, {net(Expand{{3, 4}}, {column.value}), x.value}));
  EXPECT_TRUE(Holds(net.Run()[0], Broadcasting(std::minus<>())({column.array, x.array})));
  EXPECT_EQ(net.Ops(), Strings{"sub"});
}

TEST(Volumes, AreConvolvedAsImages) {
  for (const Conv& op :
       {Conv{.pads = {1, 1, 1, 1, 1, 1}},
        Conv{.strides = {2, 1, 2}, .pads = {3, 0, 1, 0, 1, 1}, .dilations = {2, 1, 1}}}) {
    for (const int64_t batch : {1, 2}) {
      Net net;
      const Known y = Convolved(net, op, Input(net, {batch, 16, 5, 6, 7}), {16, 16, 3, 3, 3}, 2);
      EXPECT_TRUE(net.Out(net(Relu{}, {y.value})).Gives({Rectified(y.array)}));
      EXPECT_EQ(net.Steps().at(net.Steps().size() - 2).outputs[0].rank(), 4);
    }
  }
}

TEST(Volumes, StayWholeIfTheirCopiesWouldPassTheLimit) {
  Net net;
  const Known y =
      Convolved(net, {.pads = {1, 1, 1, 1, 1, 1}}, Input(net, {1, 4, 4, 8, 8}), {4, 4, 3, 3, 3}, 2);
  EXPECT_TRUE(Holds(net.Out(y.value).Run({.max_tensor_bytes = 8192})[0], y.array));
}

TEST(BatchesOfWeights, HaveATunedKernel) {
  Net net;
  const Known x = Input(net, {3, 70, 100});
  const Array weights = Random({3, 100, 150}, 2);
  const Known residual = Input(net, {3, 70, 150}, 3);
  net.Out(net(Abs{}, {net(Add{}, {net(Matmul{}, {x.value, net.Const(weights)}), residual.value})}));
  EXPECT_TRUE(net.Gives({Elementwise([](double v) { return std::abs(v); })(
      {Sum(NaiveMatmul({x.array, weights}), residual.array)})}));
  EXPECT_EQ(net.OnlyStep().backend, "tuned");
}

Known Sliced(Net& net, const Known& x, int axis, int64_t start, int64_t count, int64_t step = 1) {
  Dims dims = x.array.dims;
  dims[axis] = count;
  return {net(Slice{{start}, {start + (count - 1) * step + 1}, {axis}, {step}}, {x.value}),
          Array::Generate(dims, [&](Dims i) {
            i[axis] = start + i[axis] * step;
            return x.array(i);
          })};
}

TEST(Slices, AreReadInPlace) {
  Net net;
  const Known x = Convolved(net, {}, Input(net, {2, 8, 12, 13}), {136, 8, 1, 1}, 2);
  const Known a = Convolved(net, {.pads = {2, 2, 2, 2}, .groups = 70}, Sliced(net, x, 1, 3, 70),
                            {70, 1, 5, 5}, 3);
  const Known b = Convolved(net, {}, Sliced(net, x, 1, 73, 63), {70, 63, 1, 1}, 4);
  const Known sum = Added(net, a, b);
  EXPECT_TRUE(net.Out(sum.value).Gives({sum.array}));
  EXPECT_THAT(net.Ops(), Not(Contains("slice")));
  EXPECT_THAT(net.Ops({.passes_off = {"view_slices"}}), Contains("slice"));
}

TEST(Slices, OfOneIndexReplaceAGather) {
  Net net;
  const Known x = Input(net, {3, 2, 4});
  net.Out(net(Relu{}, {net(Gather{1}, {x.value, net.Const(Typed(DType::kI64, Full({}, 1)))})}));
  EXPECT_TRUE(net.Gives({Rectified(
      Array::Generate({3, 4}, [&](const Dims& i) { return x.array({i[0], 1, i[1]}); }))}));
  EXPECT_EQ(net.Ops(), Strings{"relu"});
}

// Steps that work in place must not overwrite what a view of the same memory will still be read
// for.
TEST(Slices, StayRightAmongRandomStepsAndAsOutputs) {
  for (uint32_t seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
    Net net;
    std::vector<Known> values = {Input(net, {4, 6, 5}, seed)};
    for (int i = 0; i < 12; ++i) {
      const Known x = values[below(std::ssize(values))];
      const auto axis = static_cast<int>(below(3));
      const int64_t size = x.array.dims[axis];
      const int64_t start = below(size);
      const int64_t step = 1 + below(2);
      switch (below(5)) {
        case 0:
          values.push_back({net(Scale{2, 1}, {x.value}),
                            Elementwise([](double v) { return 2 * v + 1; })({x.array})});
          break;
        case 1:
          values.push_back({net(Transpose{{2, 0, 1}}, {x.value}), x.array.Transposed({2, 0, 1})});
          break;
        case 2:
          values.push_back(Added(net, x, Sliced(net, x, axis, start, 1)));
          break;
        case 3:
          values.push_back(
              Reshaped(net, x, {x.array.dims[0] * x.array.dims[1], 1, x.array.dims[2]}));
          break;
        default:
          values.push_back(
              Sliced(net, x, axis, start, 1 + below((size - start - 1) / step + 1), step));
      }
    }
    Arrays expected;
    for (const int64_t i : {12L, 11L, below(11)}) {
      net.Out(values[i].value);
      expected.push_back(values[i].array);
    }
    const std::vector<Tensor> results = net.Run();
    for (size_t i = 0; i < results.size(); ++i)
      ASSERT_TRUE(Holds(results[i], expected[i])) << "seed " << seed << ", output " << i;
  }
}

}  // namespace
}  // namespace oarlock::test
