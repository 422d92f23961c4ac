// Tests that NaNs, infinities and tiny values give the right results under the default options, at
// every size and whatever is fused.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "oarlock/tests/harness/spy.h"
#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

// Expects each value to be within half a percent, however small it is beside the others.
void ExpectClosely(const Tensor& got, const std::vector<double>& expected) {
  const Array values = Array::Of(got);
  ASSERT_EQ(values.values.size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    const double want = static_cast<float>(expected[i]);
    const double have = values.values[i];
    EXPECT_TRUE(have == want || (std::isnan(have) && std::isnan(want)) ||
                (std::isfinite(want) && std::abs(have - want) <= 5e-3 * std::abs(want) + 1e-36))
        << "element " << i << " is " << have << ", not " << want;
  }
}

struct Activation {
  Op op;
  double (*exact)(double);
};

double Clamp(double x, double low, double high) {
  return std::isnan(x) ? x : std::clamp(x, low, high);
}

const std::vector<Activation> kActivations = {
    {Relu{}, [](double x) { return Clamp(x, 0, kInf); }},
    {Relu6{}, [](double x) { return Clamp(x, 0, 6); }},
    {LeakyRelu{0.25}, [](double x) { return x < 0 ? x / 4 : x; }},
    {Elu{}, [](double x) { return x < 0 ? std::expm1(x) : x; }},
    {Gelu{}, [](double x) { return x / 2 * std::erfc(-x / std::sqrt(2)); }},
    {Sigmoid{}, [](double x) { return 1 / (1 + std::exp(-x)); }},
    {HardSigmoid{0.25}, [](double x) { return Clamp(x / 4 + 0.5, 0, 1); }},
    {Swish{}, [](double x) { return x / (1 + std::exp(-x)); }},
    {HardSwish{}, [](double x) { return x * Clamp(x / 6 + 0.5, 0, 1); }},
    {Mish{}, [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }},
    {Tanh{}, [](double x) { return std::tanh(x); }},
    {Exp{}, [](double x) { return std::exp(x); }},
    {Sqrt{}, [](double x) { return std::sqrt(x); }},
    {Abs{}, [](double x) { return std::abs(x); }}};

std::vector<double> Magnitudes() {
  std::vector<double> values = {kNan};
  for (const double size : {1e-40, 1e-30, 1e-8, 1e-5, 3e-4, 0.5, 3.9, 7.9, 12.0, 30.0, 79.0, 87.0,
                            1e9, 1e20, 3e38, kInf})
    values.insert(values.end(), {static_cast<float>(size), static_cast<float>(-size)});
  return values;
}

// Each call has a single value, so that this value alone decides whether oneDNN's result is used.
TEST(SpecialValues, GoThroughEachActivationAloneAndFused) {
  for (const auto& [op, exact] : kActivations) {
    Net alone;
    alone.Out(alone(op, {alone.In(Full({1, 1}, 0))}));
    Net fused;
    fused.Out(
        fused(op, {fused(Matmul{}, {fused.In(Full({1, 1}, 0)), fused.Const(Full({1, 1}, 1))})}));
    for (const Net& net : {alone, fused}) {
      ASSERT_TRUE(!HasBrgemm() || net.OnlyStep().backend == "onednn") << ToString(op);
      const Session session(net.program, DefaultRegistry());
      for (const double x : Magnitudes()) {
        SCOPED_TRACE(oarlock::internal::StrCat(net.Ops()[0], " with ", op, " of ", x));
        ExpectClosely(session.Run({F32(Full({1, 1}, x))})[0], {exact(x)});
      }
    }
  }
}

TEST(SpecialValues, OnednnStillRunsOrdinaryData) {
  for (const Op& op : std::vector<Op>{Relu{}, Exp{}, Softmax{}, Max{}}) {
    const std::vector<Kernel>& kernels = DefaultRegistry()->Kernels(op.name());
    internal::SpyReport report;
    const Eager eager(internal::SpyOn(
        *DefaultRegistry(), *std::ranges::find(kernels, "onednn", &Kernel::backend), report));
    for (const double first : {0.5, kNan, 0.5}) {
      Array x = Random({4, 16}, 1);
      x.values[0] = first;
      report.ran = false;
      const Tensor y = eager.CallMany(op, std::vector(op.model().arity().min_inputs, F32(x)))[0];
      EXPECT_EQ(report.ran, !std::isnan(first)) << op.name();
      EXPECT_EQ(std::isnan(Array::Of(y).values[0]), std::isnan(first)) << op.name();
    }
  }
}

TEST(SpecialValues, ANanFeatureIsNoProbability) {
  Array x = Random({2, 8}, 1);
  x.values[3] = kNan;
  const Arrays w = {Random({8, 16}, 2), Random({16, 4}, 3)};
  Net net;
  const Value hidden = net(Relu{}, {net(Matmul{}, {net.In(x), net.Const(w[0])})});
  net.Out(net(Softmax{}, {net(Matmul{}, {hidden, net.Const(w[1])})}));
  const Array relu = Elementwise(kActivations[0].exact)({NaiveMatmul({x, w[0]})});
  const Array expected = NaiveSoftmax(NaiveMatmul({relu, w[1]}), 1, false);
  ASSERT_TRUE(std::isnan(expected({0, 3})) && !std::isnan(expected({1, 0})));
  EXPECT_TRUE(net.Gives({expected}));
}

TEST(SpecialValues, TheBatchSizeDoesNotDecide) {
  for (const int64_t batch : {1023, 1024}) {
    const Array nans = Full({batch, 16}, kNan);
    EXPECT_TRUE(Single(Relu{}, {F32(nans)}).Gives({nans}, /*native_only=*/batch == 1024));
  }
}

TEST(SpecialValues, ALogProbabilityNextToZeroKeepsItsDigits) {
  const Eager eager(DefaultRegistry());
  for (const int64_t length : {2, 5000}) {
    for (int step = 0; step < 40; ++step) {
      const double gap = 1.5 * step;
      Array x = Full({length}, -gap);
      x.values[1] = 0;
      const double exact = -std::log1p(static_cast<double>(length - 1) * std::exp(-gap));
      EXPECT_NEAR(Array::Of(eager.Call(LogSoftmax{}, F32(x))).values[1], exact, -1e-4 * exact)
          << gap;
    }
  }
}

TEST(SpecialValues, ATinyExponentialHasItsLogarithm) {
  Net net;
  net.Out(net(Log{}, {net(Exp{}, {net.In(Full({3}, -87))})}));
  EXPECT_TRUE(net.Gives({Full({3}, -87)}));
}

TEST(SpecialValues, SurviveSoftmaxPoolingAndMeans) {
  const auto run = [](const Op& op, const Array& x) { return Single(op, {F32(x)}).Run()[0]; };
  ExpectClosely(run(Softmax{}, {{2, 3}, {0, kNan, 1, 0, kInf, 1}}), std::vector(6, kNan));
  ExpectClosely(
      run(MaxPool{.kernel = {2}, .strides = {2}}, {{1, 1, 6}, {kNan, 1, 1, kNan, -kInf, -kInf}}),
      {kNan, kNan, -kInf});
  ExpectClosely(run(GlobalMaxPool{}, {{1, 2, 2}, {1, kNan, -kInf, -kInf}}), {kNan, -kInf});
  ExpectClosely(run(ReduceMean{}, Full({4}, 3e38)), {3e38});
}

TEST(SpecialValues, SurviveFusedBinaryOps) {
  const auto run = [](const Op& op, double product, double operand, bool reversed) {
    Net net;
    const Value y = net(Matmul{}, {net.In(Full({2, 1}, product)), net.Const(Full({1, 2}, 1))});
    const Value other = net.In(Full({2}, operand));
    net.Out(reversed ? net(op, {other, y}) : net(op, {y, other}));
    EXPECT_TRUE(!HasBrgemm() || net.Plan() == Strings{"onednn fused_matmul"});
    return net.Run()[0];
  };
  ExpectClosely(run(Div{}, 0x1p-130, 0x1p-128, true), std::vector(4, 4.0));
  ExpectClosely(run(Max{}, kNan, 1, false), std::vector(4, kNan));
  ExpectClosely(run(Min{}, 1, kNan, false), std::vector(4, kNan));
  ExpectClosely(run(Prelu{}, 2, kInf, false), std::vector(4, 2.0));
}

}  // namespace
}  // namespace oarlock::test
