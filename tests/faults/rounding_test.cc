// Tests that rounding errors stay invisible in Winograd's tiles, in a normalisation of equal
// values, and in a long sum.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

// A convolution that one of the Winograd kernels accepts.
struct Layer {
  Op op;
  Dims x;
  Dims w;

  Array Exact(const Array& data, const Array& weights) const {
    const auto* conv = op.TryAs<Conv>();
    return conv != nullptr ? Naive(*conv, {data, weights})
                           : Naive(op.As<ConvTranspose>(), {data, weights});
  }
  Net With(const Array& data, const Array& weights, const std::vector<Op>& after = {}) const {
    Net net;
    Value y = net(op, {net.In(data), net.Const(weights)});
    for (const Op& next : after) y = net(next, {y});
    return net.Out(y);
  }
};

void PrintTo(const Layer& layer, std::ostream* out) { *out << ToString(layer.op); }

class Winograd : public ::testing::TestWithParam<Layer> {
 protected:
  void SetUp() override {
    if (!HasBrgemm()) GTEST_SKIP() << "Winograd needs AVX2";
    ASSERT_TRUE(layer.With(x, w).OnlyStep().kernel.starts_with("winograd"));
  }
  // Returns positive values that use every digit of an f32, so that Winograd's transforms round.
  static Array Positive(Array array) {
    for (double& value : array.values) value = static_cast<float>(1.1 * std::abs(value) + 0.1);
    return array;
  }

  // Sets one pixel to `no_data`, and checks that outputs whose windows miss it do not change.
  void ExpectNoTraceOf(double no_data) const {
    Array holed = x;
    holed.values[x.values.size() / 2 + 3 * x.dims.back() + 6] = no_data;
    const Array before = layer.Exact(x, w);
    const Array after = layer.Exact(holed, w);
    const Array got = Array::Of(layer.With(holed, w).Run()[0]);
    for (size_t i = 0; i < got.values.size(); ++i) {
      if (after.values[i] != before.values[i]) continue;
      ASSERT_NEAR(got.values[i], before.values[i], 1e-5 * before.values[i])
          << no_data << " at " << i;
    }
  }

  const Layer& layer = GetParam();
  Array x = Positive(Random(layer.x, 1));
  Array w = Positive(Random(layer.w, 2));
};
INSTANTIATE_TEST_SUITE_P(
    Forms, Winograd,
    ::testing::Values(Layer{Conv{.pads = {1, 1, 1, 1}}, {1, 16, 16, 16}, {16, 16, 3, 3}},
                      Layer{Conv{.pads = {4, 4}, .dilations = {2}}, {1, 32, 200}, {32, 32, 5}},
                      Layer{ConvTranspose{.pads = {1, 1, 1, 1}}, {1, 16, 16, 16}, {16, 16, 3, 3}},
                      Layer{ConvTranspose{.strides = {2, 2}, .pads = {1, 1, 1, 1}},
                            {1, 48, 11, 11},
                            {48, 16, 4, 4}}));

TEST_P(Winograd, KeepsAWindowOfZerosAtZero) {
  // The edge of the zero region is tried at each position within a tile.
  for (int64_t edge = 4; edge < 8; ++edge) {
    ForEachIndex(x.dims, [&](const Dims& at) { x(at) *= at.back() > edge; });
    const Array expected = layer.Exact(x, w);
    const Array got = Array::Of(layer.With(x, w).Run()[0]);
    ASSERT_GT(std::ranges::count(expected.values, 0.0), 0);
    for (size_t i = 0; i < got.values.size(); ++i)
      ASSERT_EQ(got.values[i] == 0, expected.values[i] == 0) << edge << " at " << i;
  }
}

TEST_P(Winograd, KeepsANoDataPixelToItsWindows) {
  for (const double no_data : {1e4, 1e6, -3.4e38, std::numeric_limits<double>::quiet_NaN()})
    ExpectNoTraceOf(no_data);
}

TEST_P(Winograd, CountsExactly) {
  for (double& value : x.values) value = value > 0.6;
  const Array ones = Full(w.dims, 1);
  const Array counts = layer.Exact(x, ones);
  EXPECT_EQ(Array::Of(layer.With(x, ones).Run()[0]).values, counts.values);
  EXPECT_EQ(Array::Of(Single(layer.op, {F32(x), F32(ones)}).Run()[0]).values, counts.values);
}

TEST_P(Winograd, GivesWayWhereAReaderWouldTell) {
  for (double& value : x.values) value = value > 0.6;
  const Array quarters = Full(w.dims, 0.25);
  const Net net = layer.With(x, quarters, {Relu{}, Transpose{}, Floor{}, Transpose{}});
  EXPECT_EQ(Array::Of(net.Run()[0]).values,
            Elementwise([](double y) { return std::floor(y); })({layer.Exact(x, quarters)}).values);

  for (const Op& reader : std::vector<Op>{Sqrt{}, Log{}, Sign{}, Cast{DType::kI32}}) {
    for (const StepInfo& step : layer.With(x, w, {Abs{}, reader}).Steps())
      EXPECT_FALSE(step.kernel.starts_with("winograd")) << reader.name();
  }
  // Winograd must also give way if the sensitive reader comes after a mean, which preserves zeros,
  // or if a later stage follows, whose readers are not known yet.
  for (const std::vector<Op>& after : {std::vector<Op>{ReduceMean{{1}}, Sqrt{}}, {NonZero{}}}) {
    for (const StepInfo& step : layer.With(x, w, after).Steps())
      EXPECT_FALSE(step.kernel.starts_with("winograd"));
  }
  EXPECT_TRUE(layer.With(x, w, {Sigmoid{}, Log{}})
                  .Steps({.passes_off = {"all"}})[1]
                  .kernel.starts_with("winograd"));
}

TEST_P(Winograd, SeesAnOutlierBesideALoudChannel) {
  const int axis = layer.op.TryAs<Conv>() != nullptr ? 1 : 0;
  ForEachIndex(x.dims, [&](const Dims& at) { x(at) *= at[1] == 0 ? 0x1p17 : 1; });
  ForEachIndex(w.dims, [&](const Dims& at) { w(at) *= at[axis] == 0 ? 0x1p-17 : 1; });
  ExpectNoTraceOf(1e6);
}

TEST(Rounding, EachGroupKeepsItsOwnZeros) {
  Array x = Random({1, 32, 16, 16}, 1);
  ForEachIndex(x.dims, [&](const Dims& at) { x(at) *= at[1] < 16 || at[3] > 6; });
  const Array grouped = Random({32, 16, 3, 3}, 2);
  // These are the same filters, written as an ungrouped convolution.
  const Array dense = Array::Generate({32, 32, 3, 3}, [&](const Dims& at) {
    return at[0] / 16 == at[1] / 16 ? grouped({at[0], at[1] % 16, at[2], at[3]}) : 0;
  });
  const Array expected = NaiveConv({.groups = 2}, {x, grouped});
  const Eager eager(DefaultRegistry());
  for (const auto& [op, w] : {std::pair(Conv{.groups = 2}, grouped), std::pair(Conv{}, dense)}) {
    const Array got = Array::Of(eager.Call(op, F32(x), F32(w).AsConstant()));
    EXPECT_EQ(std::ranges::count(got.values, 0.0), std::ranges::count(expected.values, 0.0));
  }
}

TEST(Rounding, AScaleIsNotFoldedIntoACount) {
  Net erosion;
  const Value sums =
      erosion(Conv{}, {erosion.In(Full({1, 1, 8, 8}, 1)), erosion.Const(Full({1, 1, 7, 7}, 1))});
  erosion.Out(erosion(Floor{}, {erosion(Div{}, {sums, erosion.Const(Full({}, 49))})}));
  EXPECT_TRUE(erosion.Gives({Full({1, 1, 2, 2}, 1)}));
}

TEST(Rounding, ASumOrMeanOfWholeNumbersIsExact) {
  for (int64_t length = 2; length < 60; ++length) {
    // Column k holds the value `length` in its first k rows, and 0 below.
    const Array x = Array::Generate({length, length + 1},
                                    [&](const Dims& at) { return (at[0] < at[1]) * length; });
    for (const int axis : {0, 1}) {
      const Tensor in = F32(axis == 0 ? x : x.Transposed({1, 0}));
      const Array sums = Array::Of(Single(ReduceSum{{axis}}, {in}).Run()[0]);
      EXPECT_EQ(sums.values,
                Elementwise([&](double k) { return k * length; })({Iota({length + 1})}).values);
      EXPECT_EQ(Array::Of(Single(ReduceMean{{axis}}, {in}).Run()[0]).values,
                Iota({length + 1}).values);
    }
  }
}

TEST(Rounding, AMaskedPixelLeavesTheWeightsGradientAlone) {
  Array x = Random({2, 32, 16, 16}, 1);
  Array dy = Random({2, 32, 14, 14}, 2);
  ForEachIndex(dy.dims, [&](const Dims& at) { dy(at) *= at[3] > 5; });
  const auto gradient = [&](DType dtype) {
    return Single(Gradients{Conv{}, {1}},
                  {Typed(dtype, x), Typed(dtype, Full({32, 32, 3, 3}, 0)), Typed(dtype, dy)})
        .Run()[0];
  };
  const Array expected = Array::Of(gradient(DType::kF64));
  x({0, 3, 6, 5}) = 1e6;
  EXPECT_TRUE(Holds(gradient(DType::kF32), expected));
}

TEST(Rounding, ANormOfEqualValuesIsItsBias) {
  for (const auto& [value, epsilon] : {std::pair(1234.567, 1e-5), std::pair(0.7, 1e-12)}) {
    const Tensor x = F32(Full({2, 768}, value));
    EXPECT_TRUE(Single(LayerNorm{.epsilon = epsilon}, {x}).Gives({Full({2, 768}, 0)}));

    const std::vector<Tensor> batch =
        Eager(DefaultRegistry())
            .CallMany(BatchNormTraining{epsilon},
                      {F32(Full({768, 2}, value)), F32(Full({2}, 1)), F32(Full({2}, 0))});
    EXPECT_TRUE(Holds(batch[0], Full({768, 2}, 0)));

    Net pieces;
    const Value in = pieces.In(x);
    pieces.Out(pieces(Sub{}, {in, pieces(ReduceMean{{1}, true}, {in})}));
    EXPECT_TRUE(pieces.Gives({Full({2, 768}, 0)}));
  }
}

TEST(Rounding, ALongSumDoesNotDrift) {
  const auto full = [](const Dims& dims, float value) {
    return Tensor::FromVector(dims, std::vector(NumElements(dims), value));
  };
  for (const int64_t depth : {50'000, 2'000'000}) {
    const Tensor weights = full({depth, 2}, 1);
    for (const Tensor& w : {weights, weights.AsConstant()}) {
      const Tensor y = Eager(DefaultRegistry()).Call(Matmul{}, full({1, depth}, 0.1F), w);
      EXPECT_NEAR(Array::Of(y).values[0] / (0.1F * static_cast<double>(depth)), 1, 6e-5) << depth;
    }
  }
  const Tensor y = Eager(DefaultRegistry())
                       .Call(Conv{}, full({1, 50'000, 2, 2}, 0.1F), full({2, 50'000, 2, 2}, 1));
  EXPECT_NEAR(Array::Of(y).values[0] / (0.1F * 200'000.0), 1, 6e-5);

  const Tensor mean =
      Eager(DefaultRegistry()).Call(AvgPool{.kernel = {999, 999}}, full({1, 2, 1000, 1000}, 0.1F));
  EXPECT_TRUE(Holds(mean, Full({1, 2, 2, 2}, 0.1F)));
}

}  // namespace
}  // namespace oarlock::test
