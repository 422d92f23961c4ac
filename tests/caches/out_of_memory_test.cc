// Tests calls under a limit on the address space. Sanitizers map far too much memory for such a
// limit, so the suite does not run under them.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <fstream>
#include <thread>

#include "oarlock/kernels/onednn/handler.h"
#include "oarlock/platform/parallel.h"
#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

// For its lifetime, this lets the process map only `bytes` more bytes.
class Headroom {
 public:
  explicit Headroom(int64_t bytes) {
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit limit{static_cast<rlim_t>(pages * 4096 + bytes), before_.rlim_max};
    setrlimit(RLIMIT_AS, &limit);
  }
  ~Headroom() { setrlimit(RLIMIT_AS, &before_); }
  Headroom(const Headroom&) = delete;
  Headroom& operator=(const Headroom&) = delete;

 private:
  rlimit before_{};
};

TEST(OutOfMemory, IsAnErrorAndTheNextCallWorks) {
  const Conv conv{.strides = {2, 1}, .pads = {2, 2, 2, 2}};
  const Array w = Random({24, 20, 5, 5}, 1);
  Net net;
  net.Out(net(Relu{}, {net(conv, {net.In(Full({}, 0)), net.Const(w)})}));
  const Session session(net.program, DefaultRegistry(), Untuned());
  int failures = 0;
  int64_t width = 7;
  for (const int64_t kib : {0, 64, 300, 1000, 4000, 20000, 33000, 34000, 36000, 40000, 200000}) {
    const Array x = Random({1, 20, 9, width++}, 2);
    const std::vector<Tensor> inputs = {F32(x)};
    try {
      const Headroom limit(kib << 10);
      session.Run(inputs);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::kOutOfMemory) << error.what();
      ++failures;
    }
    Array expected = NaiveConv(conv, {x, w});
    for (double& value : expected.values) value = std::max(value, 0.0);
    EXPECT_TRUE(Holds(session.Run(inputs)[0], expected));
    const std::vector<StepInfo> steps = session.Explain(inputs);
    EXPECT_EQ(std::ranges::find(steps, "fused_conv", &StepInfo::op)->backend, "onednn");
  }
  EXPECT_GT(failures, 0);
}

TEST(OutOfMemory, ForATensorHasTheSameCode) {
  const Eager eager(DefaultRegistry());
  const Tensor one = F32(Full({1}, 1));
  const Headroom limit(100 << 20);
  EXPECT_TRUE(Throws([&] { eager.Call(Relu{}, eager.Call(Expand{{1 << 28}}, one)); },
                     "out of memory", ErrorCode::kOutOfMemory));
}

// Oarlock probes for free memory before it calls oneDNN, but another thread can take that memory in
// between. A host whose own call of oneDNN fails leaves its thread in the same broken state.
TEST(OutOfMemory, WithinOnednnDoesNotSpoilTheThread) {
  const auto describe = [](int64_t count) {
    const dnnl::memory::desc desc = onednn::PlainDesc(DType::kF32, {count});
    return dnnl::eltwise_forward::primitive_desc(onednn::Engine(),
                                                 dnnl::prop_kind::forward_inference,
                                                 dnnl::algorithm::eltwise_abs, desc, desc);
  };
  std::jthread([&] {
    const auto pd = describe(1001);
    {
      const Headroom limit(0);
      ASSERT_THROW(dnnl::eltwise_forward{pd}, dnnl::error);
    }
    ASSERT_THROW(dnnl::eltwise_forward{describe(1002)}, dnnl::error);
    EXPECT_TRUE(Single(Abs{}, {F32(Full({1003}, -2))}).Gives({Full({1003}, 2)}));
  }).join();
}

TEST(OutOfMemory, ForAWorkerMeansFewerThreads) {
  const oarlock::internal::ThreadScope threads(64);
  std::vector<int> visits(64);
  {
    const Headroom limit(1 << 20);
    ParallelFor(64, 1, [&](int64_t i, int64_t) { ++visits[i]; });
  }
  EXPECT_EQ(visits, std::vector<int>(64, 1));
}

}  // namespace
}  // namespace oarlock::test
