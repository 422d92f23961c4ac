// Tests that resident memory does not grow with each new shape or thread. Sanitizers hold freed
// memory back, so the suite does not run under them.
#include <gtest/gtest.h>

#include <fstream>
#include <thread>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

double ResidentPages() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages;
}

Session ConvReluPool() {
  Net net;
  const Value conv = net(Conv{}, {net.In(Full({}, 0)), net.Const(Full({8, 8, 3, 3}, 1))});
  return {net.Out(net(MaxPool{.kernel = {2, 2}}, {net(Relu{}, {conv})})).program,
          DefaultRegistry()};
}

void RunAt(const Session& session, int64_t width, int64_t height = 4) {
  Tensor x = Tensor::Empty(DType::kF32, {1, 8, height, width});
  std::fill_n(x.mutable_data<float>(), x.size(), 1);
  ASSERT_EQ(session.Run({x})[0].data<float>()[width - 4], 72);
}

void ExpectFlat(const std::function<void()>& sweep) {
  sweep();
  const double first = ResidentPages();
  ASSERT_GT(first, 0);
  sweep();
  EXPECT_LT(ResidentPages(), 1.05 * first);
}

TEST(ResidentMemory, IsFlatOverShortLivedThreads) {
  const Session session = ConvReluPool();
  ExpectFlat([&] {
    for (int i = 0; i < 500; ++i) std::thread(RunAt, session, 512, 4).join();
  });
}

TEST(ResidentMemory, IsFlatOverTwoThousandShapes) {
  const Session session = ConvReluPool();
  // No shape comes twice, since repeated shapes would not grow even an unbounded cache. The second
  // sweep has the smaller tensors, so the arena does not grow.
  int64_t height = 6;
  ExpectFlat([&] {
    --height;
    for (int64_t width = 32; width < 2032; ++width) RunAt(session, width, height);
  });
}

}  // namespace
}  // namespace oarlock::test
