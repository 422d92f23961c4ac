// Tests for bugs in broadcasting that other oneDNN integrations have shipped.
#include <gtest/gtest.h>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

Net Binary(const Op& op, const Array& a, const Array& b) { return Single(op, {F32(a), F32(b)}); }

TEST(BroadcastFaults, TheLeftOperandBroadcasts) {
  const Array a = {{3}, {10, 20, 30}};
  const Array b = {{2, 3}, {1, 2, 5, 2, 4, 10}};
  EXPECT_TRUE(Binary(Sub{}, a, b).Gives({{{2, 3}, {9, 18, 25, 8, 16, 20}}}));
  EXPECT_TRUE(Binary(Div{}, a, b).Gives({{{2, 3}, {10, 10, 6, 5, 5, 3}}}, kNativeOnly));
}

TEST(BroadcastFaults, BothBroadcast) {
  EXPECT_TRUE(Binary(Sub{}, {{3, 1}, {1, 2, 3}}, {{1, 2}, {10, 20}})
                  .Gives({{{3, 2}, {-9, -19, -8, -18, -7, -17}}}, kNativeOnly));
}

TEST(BroadcastFaults, EqualCountsAreNotEqualShapes) {
  EXPECT_TRUE(Binary(Add{}, Iota({3, 1}), Iota({1, 3}))
                  .Gives({{{3, 3}, {0, 1, 2, 1, 2, 3, 2, 3, 4}}}, kNativeOnly));
}

TEST(BroadcastFaults, OneElementOnEitherSide) {
  const std::vector<std::array<Dims, 3>> cases = {
      {{{1}, {5, 4}, {5, 4}}}, {{{5, 4}, {1}, {5, 4}}}, {{{1, 1}, {1}, {1, 1}}}, {{{}, {1}, {1}}}};
  for (const auto& [a, b, result] : cases)
    EXPECT_TRUE(Binary(Sub{}, Full(a, 5), Full(b, 3)).Gives({Full(result, 2)}));
}

TEST(BroadcastFaults, RanksDiffer) {
  const std::vector<std::pair<Dims, Dims>> cases = {
      {{8, 1, 6, 1}, {7, 1, 5}}, {{256, 256, 3}, {3}}, {{15, 3, 5}, {3, 5}},
      {{15, 3, 5}, {1, 5}},      {{15, 3, 5}, {3, 1}}, {{1, 1, 1, 1, 2}, {1, 24, 194, 50, 1}}};
  for (const auto& [a, b] : cases) {
    const Arrays in = {Random(a, 1), Random(b, 2)};
    const Array expected = Broadcasting(std::minus<>())(in);
    // A large broadcast goes to Oarlock's own kernel, which is faster than oneDNN's.
    const bool large = NumElements(a) > 1 << 14;
    EXPECT_TRUE(Binary(Sub{}, in[0], in[1]).Gives({expected}, expected.dims != a || large));
  }
}

TEST(BroadcastFaults, AxisIsALogicalAxis) {
  const Dims dims = {2, 3, 3, 3};
  for (const NamedLayout& layout : LayoutsFor(dims)) {
    for (const int axis : {1, 2, -1}) {
      const Array expected =
          Array::Generate(dims, [&](const Dims& i) { return i[axis < 0 ? 3 : axis] + 1; });
      const Net net = Single(Add{axis}, {F32(Full(dims, 0), layout.layout), F32({{3}, {1, 2, 3}})});
      EXPECT_TRUE(net.Gives({expected}, /*native_only=*/axis == 2)) << layout.name << " " << axis;
    }
  }
}

TEST(BroadcastFaults, RankZero) {
  const Tensor x = F32(Full({}, -2));
  EXPECT_TRUE(Single(Relu{}, {x}).Gives({Full({}, 0)}));
  EXPECT_TRUE(Single(Softmax{}, {x}).Gives({Full({}, 1)}));
  EXPECT_TRUE(Single(LogSoftmax{}, {x}).Gives({Full({}, 0)}));
}

TEST(BroadcastFaults, EmptyTensors) {
  EXPECT_TRUE(Single(Softmax{}, {F32(Iota({2, 1, 0}))}).Gives({Iota({2, 1, 0})}, kNativeOnly));
  EXPECT_TRUE(Binary(Add{}, Iota({0, 3}), Iota({1, 3})).Gives({Iota({0, 3})}, kNativeOnly));
  EXPECT_TRUE(Binary(Concat{}, Iota({0, 4}), Iota({2, 4})).Gives({Iota({2, 4})}));
  EXPECT_TRUE(Binary(Conv{}, Iota({0, 3, 4, 4}), Iota({2, 3, 3, 3}))
                  .Gives({Iota({0, 2, 2, 2})}, kNativeOnly));
  EXPECT_TRUE(Binary(Matmul{}, Iota({3, 0}), Iota({0, 4})).Gives({Full({3, 4}, 0)}, kNativeOnly));
}

}  // namespace
}  // namespace oarlock::test
