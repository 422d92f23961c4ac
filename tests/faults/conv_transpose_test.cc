// Tests for bugs in transposed convolutions that other oneDNN integrations have shipped.

#include <gtest/gtest.h>

#include <vector>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

// Runs a fixed 1-D problem, whose result before any cropping is 1, 10, 102, 20, 203, 30, 300.
::testing::AssertionResult Gives(ConvTranspose op, const std::vector<double>& expected,
                                 double bias = 0) {
  op.strides = {2};
  Net net;
  net.Out(net(op, {net.In({{1, 1, 3}, {1, 2, 3}}), net.Const({{1, 1, 3}, {1, 10, 100}}),
                   net.Const(Full({1}, bias))}));
  return net.Gives({{{1, 1, std::ssize(expected)}, expected}}, !HasBrgemm());
}

TEST(ConvTransposeFaults, OddPaddingGoesOnTheRightSide) {
  EXPECT_TRUE(Gives({.auto_pad = AutoPad::kSameUpper}, {1, 10, 102, 20, 203, 30}));
  EXPECT_TRUE(Gives({.auto_pad = AutoPad::kSameLower}, {10, 102, 20, 203, 30, 300}));
}

TEST(ConvTransposeFaults, OutputPaddingIsNotZeros) {
  EXPECT_TRUE(Gives({.pads = {1, 1}, .output_padding = {1}}, {10, 102, 20, 203, 30, 300}));
}

TEST(ConvTransposeFaults, TheBiasReachesThePaddedTail) {
  EXPECT_TRUE(Gives({.output_padding = {1}}, {6, 15, 107, 25, 208, 35, 305, 5}, 5));
}

TEST(ConvTransposeFaults, GroupsAreNotInterleaved) {
  const Net net = Single(ConvTranspose{.groups = 2}, {F32({{1, 8, 1, 1}, {1, 2, 3, 4, 5, 6, 7, 8}}),
                                                      F32(Full({8, 4, 1, 1}, 1))});
  EXPECT_TRUE(net.Gives({{{1, 8, 1, 1}, {10, 10, 10, 10, 26, 26, 26, 26}}}, !HasBrgemm()));
}

TEST(ConvTransposeFaults, DimsOfOneMakeStridesAmbiguous) {
  const auto ones = [](const Dims& dims) { return F32(Full(dims, 1), Layout::ChannelsLast(dims)); };
  const Array v = {{6}, {1, 2, 2, 2, 2, 1}};
  EXPECT_TRUE(Single(ConvTranspose{}, {ones({1, 1, 2, 2}), ones({1, 2, 5, 5})})
                  .Gives({Array::Generate({1, 2, 6, 6},
                                          [&](const Dims& i) { return v({i[2]}) * v({i[3]}); })},
                         !HasBrgemm()));
}

}  // namespace
}  // namespace oarlock::test
