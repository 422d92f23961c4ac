// Tests what a host hands in through Options: its allocator, and its switch for oneDNN.

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

struct CountingAllocator final : Allocator {
  void* Allocate(size_t bytes, size_t alignment) override {
    if (is_full) return nullptr;
    live += static_cast<int64_t>(bytes);
    return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
  }
  void Free(void* memory, size_t bytes) noexcept override {
    live -= static_cast<int64_t>(bytes);
    std::free(memory);
  }

  std::atomic<int64_t> live = 0;
  bool is_full = false;
};

TEST(AHostsAllocator, HoldsResultsAndPackedWeightsUntilTheyAreDropped) {
  const auto allocator = std::make_shared<CountingAllocator>();
  const Array x = Random({64, 128}, 1);
  const Array w = Random({128, 256}, 2);
  const Tensor weights = F32(w).AsConstant();
  {
    const Eager eager(DefaultRegistry(), {.allocator = allocator});
    Tensor y = eager.Call(Matmul{}, F32(x), weights);
    EXPECT_TRUE(Holds(y, NaiveMatmul({x, w})));
    const int64_t before = allocator->live;
    y = {};
    EXPECT_EQ(before - allocator->live, 64 * 256 * 4);
    eager.Forget(weights);
    EXPECT_GE(before - allocator->live, 64 * 256 * 4 + 128 * 256 * 2);  // f16 holds these weights.

    allocator->is_full = true;
    EXPECT_TRUE(
        Throws([&] { eager.Call(Relu{}, F32(x)); }, "out of memory", ErrorCode::kOutOfMemory));
    allocator->is_full = false;
    EXPECT_TRUE(Holds(eager.Call(Matmul{}, F32(x), weights), NaiveMatmul({x, w})));
  }
  EXPECT_EQ(allocator->live, 0);
}

TEST(AHostsSwitch, TurnsOnednnOnAndOffBetweenCalls) {
  for (const bool initially : {false, true}) {
    bool flag = initially;
    const Options options{.use_onednn = initially, .onednn_switch = [&] { return flag; }};
    const Net net = Single(Abs{}, {F32(Full({8}, -2))});
    const Session session(net.program, DefaultRegistry(), options);
    const Eager eager(DefaultRegistry(), options);
    for (const bool on : {true, false, true}) {
      flag = on;
      std::string ran;
      const auto observe = [&](const StepInfo& step, auto, double) { ran = step.backend; };
      EXPECT_TRUE(Holds(session.Run(net.inputs, observe)[0], Full({8}, 2)));
      EXPECT_EQ(ran, on ? "onednn" : "native");
      EXPECT_EQ(eager.Explain(Abs{}, net.inputs).at(0).backend, ran);
    }
  }
}

}  // namespace
}  // namespace oarlock::test
