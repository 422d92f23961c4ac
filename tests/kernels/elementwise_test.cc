// Tests the kernels of activations, binary ops and prelu.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
double LogOnePlusExp(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

struct Activation {
  Op op;
  double (*reference)(double);
  double least = -6;
  double most = 8;
};

std::vector<Activation> Activations() {
  using std::numbers::pi;
  return {
      {Relu{}, [](double x) { return std::max(x, 0.0); }},
      {Relu6{}, [](double x) { return std::clamp(x, 0.0, 6.0); }},
      {LeakyRelu{.alpha = 0.3}, [](double x) { return x < 0 ? 0.3 * x : x; }},
      {Elu{.alpha = 1.5}, [](double x) { return x < 0 ? 1.5 * std::expm1(x) : x; }},
      {Gelu{}, [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }, -3},
      {Gelu{.approximate = true},
       [](double x) {
         return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
       },
       -4},
      {Sigmoid{}, Logistic},
      {HardSigmoid{.slope = 0.25, .offset = 0.4},
       [](double x) { return std::clamp(x / 4 + 0.4, 0.0, 1.0); }},
      {Swish{.beta = 1.7}, [](double x) { return x * Logistic(1.7 * x); }},
      {HardSwish{}, [](double x) { return x * (std::clamp(x + 3, 0.0, 6.0) / 6); }},
      {Mish{}, [](double x) { return x * std::tanh(LogOnePlusExp(x)); }},
      {Softplus{}, LogOnePlusExp},
      {Tanh{}, [](double x) { return std::tanh(x); }},
      {Exp{}, [](double x) { return std::exp(x); }},
      {Log{}, [](double x) { return std::log(x); }, 0.001},
      {Sqrt{}, [](double x) { return std::sqrt(x); }, 0},
      {Abs{}, [](double x) { return std::abs(x); }},
      {Round{}, [](double x) { return std::nearbyint(x); }},
      {Erf{}, [](double x) { return std::erf(x); }},
      {Floor{}, [](double x) { return std::floor(x); }},
      {Ceil{}, [](double x) { return std::ceil(x); }},
      {Sign{}, [](double x) { return x > 0   ? 1
                                     : x < 0 ? -1
                                             : x; }},
      {Sin{}, [](double x) { return std::sin(x); }},
      {Cos{}, [](double x) { return std::cos(x); }},
      {Tan{}, [](double x) { return std::tan(x); }},
      {Asin{}, [](double x) { return std::asin(x); }, -1, 1},
      {Acos{}, [](double x) { return std::acos(x); }, -1, 1},
      {Atan{}, [](double x) { return std::atan(x); }},
      {Sinh{}, [](double x) { return std::sinh(x); }},
      {Cosh{}, [](double x) { return std::cosh(x); }},
      {Asinh{}, [](double x) { return std::asinh(x); }},
      {Acosh{}, [](double x) { return std::acosh(x); }, 1},
      {Atanh{}, [](double x) { return std::atanh(x); }, -1, 1},
      {Clip{.min = -1, .max = 2.5}, [](double x) { return std::clamp(x, -1.0, 2.5); }},
      {Clip{.min = 1}, [](double x) { return std::max(x, 1.0); }},
      {Clip{.min = 2, .max = 1}, [](double x) { return std::isnan(x) ? x : 1; }},
      {Scale{.scale = 3, .bias = 1}, [](double x) { return 3 * x + 1; }},
      {Scale{.scale = 3, .bias = 1, .bias_after_scale = false},
       [](double x) { return 3 * (x + 1); }},
  };
}

bool IsTanhGelu(const Op& op) { return op.attributes() == Op(Gelu{true}).attributes(); }

OARLOCK_OP_TESTS(Activation, test) {
  for (const auto& [op, reference, least, most] : Activations()) {
    test(op)
        .Shapes({{2, 17, 3, 5}, {1, 16, 2, 2}, {}, {7}, {0, 3, 2}, {2, 3, 1, 2, 2, 1, 3}, {35001}})
        .Range(0, least, most)
        .Reference(Elementwise(reference))
        .MayDecline(kOnednnBackend, op.name() == "softplus" || op.name() == "log");
    test(op)
        .Shapes({{2, 17, 2}})
        .Range(0, least, most)
        .Reference(Elementwise(reference))
        .MayDecline(kOnednnBackend, op.name() == "softplus" || op.name() == "log")
        .CheckGradient()
        .GradientMayDecline(kOnednnBackend, op.name() == "mish" || IsTanhGelu(op) ||
                                                op.name().starts_with("relu") ||
                                                op.name() == "clip");
  }
  for (const double beta : {2.5, -0.5}) {
    test(Softplus{beta, 1})
        .Shapes({{2, 17, 3}})
        .Reference(Elementwise(
            [=](double x) { return beta * x > 1 ? x : LogOnePlusExp(beta * x) / beta; }))
        .MayDecline(kOnednnBackend)
        .CheckGradient()
        .GradientMayDecline(kOnednnBackend);
  }
  test(Tanh{})
      .Shapes({{35001}, {}})
      .Reference(Elementwise([](double x) { return std::tanh(x); }))
      .CheckGradient();
}

// Checks one value at a time, so that a large result cannot hide the error of a small one.
void ExpectEach(const Activation& activation, const std::vector<double>& values,
                const Options& options, double floor) {
  const Eager eager(DefaultRegistry(), options);
  for (const double value : values) {
    const double x = static_cast<float>(value);
    const double got = eager.Call(activation.op, F32({{}, {x}})).data<float>()[0];
    const double want = static_cast<float>(activation.reference(x));
    EXPECT_TRUE(got == want || (std::isnan(got) && std::isnan(want)) ||
                std::abs(got - want) <= 3e-5 * std::abs(want) + floor)
        << ToString(activation.op) << " of " << x << " is " << got << ", not " << want;
  }
}

TEST(Activations, HoldAtTheEndsOfTheRange) {
  const std::vector<double> values = {-1e37, -1e20, -200, -88,   -20,  -15, -10, -2.5,
                                      -0.5,  -1e-6, 0,    1e-30, 1e-6, 0.5, 1.5, 10,
                                      50,    88,    89,   1e10,  1e20, 1e37};
  for (const Activation& activation : Activations()) {
    ExpectEach(activation, values, {.use_onednn = true}, 2e-6);
    // The reference of gelu's tanh form loses digits to cancellation in its tail.

    ExpectEach(activation, values, {.use_onednn = false},
               IsTanhGelu(activation.op) ? 1e-15 : 1e-37);
  }
}

TEST(Activations, LogKeepsItsSignNextToOneWithOnednnOn) {
  ExpectEach({Log{}, [](double x) { return std::log(x); }}, {1 + 0x1p-23, 1 + 0x1p-20, 1 - 0x1p-24},
             {}, 0);
}

TEST(Activations, GeluKeepsItsTailWithOnednnOn) {
  ExpectEach({Gelu{}, [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }},
             {-3.2, -3.6, -4, -6}, {}, 0);
}

TEST(Activations, SoftplusKeepsItsTailWithOnednnOn) {
  ExpectEach({Softplus{}, LogOnePlusExp}, {-10, -15, -20, -80}, {}, 0);
}

TEST(Activations, KeepNanInfinityAndTinyValues) {
  for (const Activation& activation : Activations()) {
    ExpectEach(activation, {std::nan(""), kInf, -kInf, 1e-40}, {}, 1e-37);
  }
}

OARLOCK_OP_TESTS(Binary, test) {
  const std::vector<std::pair<Op, double (*)(double, double)>> ops = {
      {Add{}, [](double a, double b) { return a + b; }},
      {Sub{}, [](double a, double b) { return a - b; }},
      {Mul{}, [](double a, double b) { return a * b; }},
      {Div{}, [](double a, double b) { return a / b; }},
      {Min{}, [](double a, double b) { return std::min(a, b); }},
      {Max{}, [](double a, double b) { return std::max(a, b); }},
      {Pow{}, [](double a, double b) { return std::pow(a, b); }},
  };
  for (const auto& [op, reference] : ops) {
    const auto record = [&, op = op, reference = reference]() -> OpTest& {
      OpTest& added = test(op).Reference(Broadcasting(reference));
      if (op.name() == "div" || op.name() == "pow") added.Range(1, 1, 3);
      return op.name() == "pow" ? added.Range(0, 0.5, 3) : added;
    };
    record()
        .Shapes({{2, 17, 3, 2}, {}, {0, 3}})
        .Case({{1, 16, 2, 3}, {16, 1, 1}})
        .Case({{16, 1, 1}, {2, 16, 1, 2}})
        .Case({{2, 16, 1, 3}, {2, 1, 2, 1}})
        .Case({{}, {5, 4}})
        .Case({{35001}, {1}});
    record().Shapes({{2, 8, 3}, {}}).Case({{8, 1}, {2, 1, 3}}).Case({{0, 3}, {3}}).CheckGradient();
  }
  test(Sub{.axis = 1})
      .Case({{2, 3, 3, 3}, {3}})
      .Case({{3, 1}, {2, 3, 3, 3}})
      .CheckGradient()
      .Reference([](Arrays in) {
        for (Array& operand : in)
          operand.dims = operand.dims.size() == 4 ? operand.dims : Dims{3, 1, 1};
        return Broadcasting(std::minus<>())(in);
      });
  test(Sub{})
      .Case({{2, 1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 2}, {2, 1, 1, 1, 1, 1, 2, 1, 2, 1, 1}})
      .Reference(Broadcasting(std::minus<>()))
      .MayDecline(kOnednnBackend);
}

// Each axis of each operand is whole or broadcast, which makes 256 pairs, each in two layouts.
TEST(Broadcasts, EveryPatternIsRightAndNeverReferenceCode) {
  const Eager eager(DefaultRegistry());
  const auto operand = [](int mask) {
    Dims dims = {2, 16, 3, 5};
    for (int axis = 0; axis < 4; ++axis) dims[axis] = (mask >> axis) % 2 == 1 ? dims[axis] : 1;
    return Random(dims, mask);
  };
  int on_onednn = 0;
  for (int pair = 0; pair < 256; ++pair) {
    const Arrays in = {operand(pair / 16), operand(pair % 16)};
    for (const auto place : {Layout::RowMajor, Layout::ChannelsLast}) {
      const std::vector<Tensor> tensors = {F32(in[0], place(in[0].dims)),
                                           F32(in[1], place(in[1].dims))};
      EXPECT_TRUE(Holds(eager.CallMany(Sub{}, tensors)[0], Broadcasting(std::minus<>())(in)))
          << pair;
      const StepInfo step = eager.Explain(Sub{}, tensors).back();
      EXPECT_EQ(step.implementation.find("ref"), std::string::npos);
      on_onednn += step.backend == kOnednnBackend ? 1 : 0;
    }
  }
  EXPECT_GT(on_onednn, 200);
}

TEST(Integers, AreExactAndWrapRound) {
  const Eager eager(DefaultRegistry());
  const auto call = [&]<class T>(const Op& op, T a, T b) {
    return eager.Call(op, Tensor::FromVector<T>({}, {a}), Tensor::FromVector<T>({}, {b}))
        .template data<T>()[0];
  };
  constexpr int32_t kLowest = std::numeric_limits<int32_t>::min();
  EXPECT_EQ(call(Add{}, 16777217, 0), 16777217);
  EXPECT_EQ(call(Mul{}, 4097, 4097), 16785409);
  EXPECT_EQ(call(Add{}, int64_t{1} << 60, int64_t{1}), 1152921504606846977);
  EXPECT_EQ(call(Pow{}, int64_t{3}, int64_t{39}), 4052555153018976267);
  EXPECT_EQ(call(Sub{}, kLowest, 1), 2147483647);
  EXPECT_EQ(call(Div{}, 7, 2), 3);
  EXPECT_EQ(call(Div{}, -7, 2), -3);
  EXPECT_EQ(call(Div{}, kLowest, -1), kLowest);
  EXPECT_EQ(call(Pow{}, -1, -3), -1);
  EXPECT_TRUE(Throws([&] { call(Div{}, 1, 0); }, "integer division by zero"));

  const Tensor big =
      Full({2, 3, 2, 2}, 16777217).ToTensor(DType::kI32, Layout::RowMajor({2, 3, 2, 2}));
  EXPECT_TRUE(Holds(eager.Call(Reorder{Format::kChannelsLast}, big), Full({2, 3, 2, 2}, 16777217)));
}

OARLOCK_OP_TESTS(Prelu, test) {
  const auto with_slope_as = [](const Dims& dims) {
    return [dims](const Arrays& in) {
      return Broadcasting([](double x, double slope) { return x < 0 ? x * slope : x; })(
          {in[0], {dims.empty() ? in[1].dims : dims, in[1].values}});
    };
  };
  const auto prelu = [&](const Prelu& op, const Dims& slope, bool jit = true) -> OpTest& {
    return test(op)
        .Reference(with_slope_as(slope))
        .CheckGradient()
        .GradientMayDecline(kOnednnBackend, !jit);
  };
  prelu({}, {})
      .Case({{2, 17, 3, 2}, {17, 1, 1}})
      .Case({{2, 3, 4}, {4}})
      .Case({{2, 3, 4}, {2, 1, 4}})
      .Case({{0, 4}, {4}})
      .Case({{3000, 6}, {6}})
      .Shapes({{2, 16, 2}});
  prelu({PreluMode::kAll}, {1}, /*jit=*/false).Case({{2, 3, 4}, {1}});
  prelu({PreluMode::kChannel}, {3, 1, 1}).Case({{2, 3, 3, 3}, {3}});
  prelu({PreluMode::kChannel, kNHWC}, {3}).Case({{2, 3, 3, 3}, {3}});
  prelu({PreluMode::kElement, kNHWC}, {3, 4, 5}).Case({{2, 3, 4, 5}, {60}});
}

}  // namespace
}  // namespace oarlock::test
