// Tests the kernels of comparisons, bitwise ops, remainders, selection, casts and random numbers.

#include <cmath>
#include <limits>
#include <numeric>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

int Int(double value) { return static_cast<int>(value); }

OARLOCK_OP_TESTS(Logic, test) {
  const auto add = [&](const Op& op,
                       const std::function<double(double, double)>& reference) -> OpTest& {
    return test(op)
        .Reference(Broadcasting(reference))
        .Shapes({{2, 8, 3}, {}})
        .Case({{3, 1}, {2, 1, 4}})
        // Rounding leaves few distinct values, so that some operands are equal.
        .Adjust([](Arrays& in) {
          for (Array& operand : in) {
            for (double& value : operand.values) value = std::round(2 * value) / 2;
          }
        });
  };
  add(Equal{}, std::equal_to<>());
  add(NotEqual{}, std::not_equal_to<>());
  add(Less{}, std::less<>());
  add(LessEqual{}, std::less_equal<>());
  add(Greater{}, std::greater<>());
  add(GreaterEqual{}, std::greater_equal<>());
  add(BitwiseAnd{}, [](double a, double b) { return Int(a) & Int(b); });
  add(BitwiseOr{}, [](double a, double b) { return Int(a) | Int(b); });
  add(BitwiseXor{}, [](double a, double b) { return Int(a) ^ Int(b); });
  add(ShiftLeft{}, [](double a, double b) { return a * std::exp2(b); })
      .Range(0, 0, 200)
      .Range(1, 0, 9);
  add(ShiftRight{}, [](double a, double b) { return std::floor(a / std::exp2(b)); })
      .Range(0, 0, 200)
      .Range(1, 0, 70);
  for (const double sign : {1, -1}) {
    add(Mod{}, [](double a, double b) { return a - std::floor(a / b) * b; })
        .Range(0, -20, 20)
        .Range(1, 3 * sign - 2, 3 * sign + 2);
    add(Fmod{}, [](double a, double b) { return a - std::trunc(a / b) * b; })
        .Range(0, -20, 20)
        .Range(1, 3 * sign - 2, 3 * sign + 2);
  }
}

OARLOCK_OP_TESTS(Where, test) {
  for (const DType dtype : {DType::kF32, DType::kU8, DType::kF16, DType::kI64}) {
    test(Where{})
        .Shapes({{2, 17, 3}, {}})
        .Case({{2, 1, 3}, {}, {2, 8, 1}})
        .Range(0, 0, 1)
        .InputDType(1, dtype)
        .InputDType(2, dtype)
        .Reference([](const Arrays& in) {
          const auto times = Broadcasting(std::multiplies<>());
          const Array elsewhere = Elementwise([](double c) { return 1 - c; })(in);
          return Broadcasting(std::plus<>())({times({in[0], in[1]}), times({elsewhere, in[2]})});
        });
  }
  const auto reference = test.tests().back().record().reference;
  test(Where{})
      .Case({{2, 1, 3}, {3}, {2, 8, 1}})
      .Range(0, 0, 1)
      .InputDType(0, DType::kBool)
      .ReferenceMany(reference)
      .CheckGradient();
}

OARLOCK_OP_TESTS(Cast, test) {
  for (const DType dtype : oarlock::internal::AllDTypes()) {
    if (oarlock::internal::IsStorageType(dtype)) continue;
    // A cast to the input's own dtype never reaches the kernel, so the kernel may not run.
    test(Cast{dtype})
        .Shapes({{2, 17, 3}})
        .Range(0, 0, 4)
        .MayDecline(kNativeBackend)
        .Reference(Elementwise([dtype](double x) {
          return dtype == DType::kBool ? x != 0 : IsFloat(dtype) ? x : std::trunc(x);
        }));
  }
  test(Cast{DType::kF64})
      .Shapes({{2, 3, 2}})
      .MayDecline(kNativeBackend)
      .Reference(Elementwise(std::identity()))
      .CheckGradient();
}

TEST(Casts, HoldAtTheEndsOfEachType) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  const Eager eager(DefaultRegistry());
  const auto cast = [&](DType to, const Tensor& x) { return eager.Call(Cast{to}, x); };
  const Tensor x = F32({{6}, {std::nan(""), kInf, -kInf, 300.7, -1.9, 1e30}});
  EXPECT_TRUE(Holds(cast(DType::kI8, x), {{6}, {0, 127, -128, 127, -1, 127}}));
  EXPECT_TRUE(Holds(cast(DType::kBool, x), Full({6}, 1)));
  EXPECT_TRUE(Holds(cast(DType::kF32, cast(DType::kF16, x)),
                    {{6}, {std::nan(""), kInf, -kInf, 300.75, -1.900390625, kInf}}));
  // Ties go to the even neighbour.
  const Tensor ties = F32({{4}, {257, 259, std::nan(""), kInf}});
  EXPECT_TRUE(
      Holds(cast(DType::kF32, cast(DType::kBF16, ties)), {{4}, {256, 260, std::nan(""), kInf}}));
  const Tensor big = Tensor::FromVector<int64_t>({2}, {(int64_t{1} << 60) + 1, -1});
  EXPECT_EQ(cast(DType::kU64, big).ToVector<uint64_t>(),
            (std::vector<uint64_t>{1152921504606846977U, 18446744073709551615U}));
  EXPECT_EQ(cast(DType::kU8, big).ToVector<uint8_t>(), (std::vector<uint8_t>{1, 255}));
}

TEST(Halves, AreRoundedAfterEachOp) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  Net net;
  const Value x = net.In(Typed(DType::kF16, {{3}, {300, -2, 1 + 0x1p-10}}));
  const Value square = net(Mul{}, {x, x});
  const std::vector<Tensor> y = net.Out(net(Sqrt{}, {square})).Out(net(Sub{}, {square, x})).Run();
  EXPECT_EQ(y[0].dtype(), DType::kF16);
  // 300 squared is past the largest f16, and the last square loses its 2^-20.
  EXPECT_EQ(Array::Of(y[0]).values[0], kInf);
  EXPECT_EQ(Array::Of(y[1]).values, (std::vector<double>{kInf, 6, 0x1p-10}));
}

TEST(Remainders, OfIntegersNeverTrap) {
  const Eager eager(DefaultRegistry());
  const auto i32 = [](double value) { return Typed(DType::kI32, Full({}, value)); };
  EXPECT_TRUE(Holds(eager.Call(Mod{}, i32(-0x1p31), i32(-1)), Full({}, 0)));
  EXPECT_TRUE(Throws([&] { eager.Call(Fmod{}, i32(1), i32(0)); }, "integer division by zero"));
}

OARLOCK_OP_TESTS(Random, test) {
  for (const Op& op : {Op(RandomNormalLike{2, 0}), Op(RandomUniformLike{2, 0})}) {
    test(op).Shapes({{2, 3, 4}}).Reference(Elementwise([](double) { return 2; }));
  }
  for (const bool normal : {false, true}) {
    test(oarlock::internal::RandomSequence{normal, 2, 0})
        .Case({{2, 3, 4}, {}})
        .InputDType(1, DType::kI64)
        .Reference([](const Arrays& in) { return Full(in[0].dims, 2); });
  }
  test(oarlock::internal::RunNumber{}).Case({Dims{}}).Reference([](const Arrays& in) {
    return in[0];
  });
}

TEST(RandomNumbers, AreTheSameInEveryRunWithASeed) {
  const Net net = Single(RandomUniformLike{.seed = 7}, {F32(Full({8}, 0))});
  const Session session(net.program, DefaultRegistry());
  const std::vector<float> first = session.Run(net.inputs)[0].ToVector<float>();
  EXPECT_EQ(session.Run(net.inputs)[0].ToVector<float>(), first);
}

TEST(RandomNumbers, HaveTheirMomentsAndAreNeverFoldedOrMerged) {
  const auto expect = [](const Op& op, double mean, double variance) {
    const std::vector<double> x = Array::Of(Single(op, {F32(Full({40000}, 0))}).Run()[0]).values;
    EXPECT_NEAR(std::reduce(x.begin(), x.end()) / 40000, mean, 0.05);
    EXPECT_NEAR(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / 40000 - mean * mean,
                variance, 0.15);
  };
  expect(RandomNormalLike{1, 2, 7}, 1, 4);
  expect(RandomUniformLike{-1, 6, 7}, 2, 3);

  Net net;
  const Value like = net.Const(Full({8}, 0));
  const Session session(
      net.Out(net(RandomNormalLike{}, {like})).Out(net(RandomNormalLike{}, {like})).program,
      DefaultRegistry());
  const std::vector<Tensor> first = session.Run({});
  EXPECT_NE(first[0].ToVector<float>(), first[1].ToVector<float>());
  EXPECT_NE(first[0].ToVector<float>(), session.Run({})[0].ToVector<float>());
}

}  // namespace
}  // namespace oarlock::test
