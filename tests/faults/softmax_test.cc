// Tests for bugs in softmax that other oneDNN integrations have shipped. The op's records in
// tests/kernels already check the gradient in every pair of layouts, with a random upstream
// gradient.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

TEST(SoftmaxFaults, UnderflowAndMasks) {
  EXPECT_TRUE(Single(Softmax{}, {F32({{3}, {-1000, -1001, -1002}})})
                  .Gives({{{3}, {0.665241, 0.244728, 0.090031}}}));
  EXPECT_TRUE(Single(Softmax{}, {F32({{2}, {0, -std::numeric_limits<double>::infinity()}})})
                  .Gives({{{2}, {1, 0}}}));
}

TEST(SoftmaxFaults, PaddingIsNotCounted) {
  const Dims dims = {2, 17, 3, 5};
  for (const int block : {8, 16}) {
    EXPECT_TRUE(Single(Softmax{1}, {F32(Full(dims, 0), Layout::Blocked(dims, block))})
                    .Gives({Full(dims, 1.0 / 17)}));
  }
}

TEST(SoftmaxFaults, Gradient) {
  Net net;
  const Value x = net.In({{2}, {0, std::log(3)}});
  const Value dy = net.In({{2}, {1, 0}});
  net.Out(net(SoftmaxGrad{}, {net(Softmax{}, {x}), dy}))
      .Out(net(LogSoftmaxGrad{}, {net(LogSoftmax{}, {x}), dy}));
  EXPECT_TRUE(net.Gives({{{2}, {0.1875, -0.1875}}, {{2}, {0.75, -0.75}}}));
}

}  // namespace
}  // namespace oarlock::test
