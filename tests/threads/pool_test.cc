// Tests parallel loops on Oarlock's own pool and on a host's. This suite also runs under TSan.
#include <gtest/gtest.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <atomic>
#include <set>
#include <thread>
#include <vector>

#include "oarlock/platform/parallel.h"
#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

using oarlock::internal::ThreadScope;

// Returns the result of `probe` on each of `threads` threads. It hangs unless they all run at once.
template <class Probe>
auto OnEachThread(int threads, const Probe& probe) {
  const ThreadScope scope(threads);
  std::vector<decltype(probe())> results(threads);
  std::atomic<int> arrived = 0;
  ParallelFor(threads, 1, [&](int64_t, int64_t, int worker) {
    for (++arrived; arrived < threads;) std::this_thread::yield();
    results[worker] = probe();
  });
  return results;
}

TEST(ParallelTasks, HandsOutEachTaskOnceThoughAWorkerTakesNone) {
  const ThreadScope threads(3);
  for (const int count : {0, 2, 1000}) {
    std::vector<int> visits(count);
    oarlock::internal::ParallelTasks(count, [&](oarlock::internal::TaskQueue& queue, int worker) {
      for (int64_t task = 0; worker != 1 && queue.Next(task);) ++visits[task];
    });
    EXPECT_EQ(visits, std::vector<int>(count, 1));
  }
}

TEST(ParallelFor, VisitsEachItemOnceWithEveryWorker) {
  const ThreadScope threads(3);
  std::vector<int> visits(1000);
  std::atomic<int> workers = 0;
  ParallelFor(1000, 10, [&](int64_t begin, int64_t end, int worker) {
    workers |= 1 << worker;
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  EXPECT_EQ(visits, std::vector<int>(1000, 1));
  EXPECT_EQ(workers, 0b111);
}

TEST(ParallelFor, CarriesAnErrorToTheCaller) {
  const ThreadScope threads(2);
  EXPECT_TRUE(Throws(
      [] {
        ParallelFor(2, 1, [](int64_t begin, int64_t) { OARLOCK_ENFORCE(begin == 0, "second"); });
      },
      "second"));
}

TEST(ParallelFor, ALoopWithinALoopStaysOnItsThread) {
  const auto stays = [] {
    int strays = 0;
    ParallelFor(8, 1, [&, outer = pthread_self()](int64_t, int64_t, int worker) {
      if (pthread_self() != outer || worker >= 2) ++strays;
    });
    return strays;
  };
  EXPECT_EQ(OnEachThread(2, stays), std::vector({0, 0}));
}

TEST(ParallelFor, WorkersRoundAsTheCallerDoes) {
  const auto flushes = [] { return _MM_GET_FLUSH_ZERO_MODE(); };
  OnEachThread(2, flushes);
  for (const unsigned mode : {_MM_FLUSH_ZERO_ON, _MM_FLUSH_ZERO_OFF}) {
    _MM_SET_FLUSH_ZERO_MODE(mode);
    EXPECT_EQ(OnEachThread(2, flushes), std::vector({mode, mode}));
  }
}

TEST(BuiltinPool, KeepsItsWorkersThroughARest) {
  const std::vector<pthread_t> before = OnEachThread(4, pthread_self);
  EXPECT_EQ(std::set(before.begin(), before.end()).size(), 4);
  oarlock::internal::RestThreads();
  EXPECT_EQ(OnEachThread(4, pthread_self), before);
}

TEST(BuiltinPool, ServesManyCallersWhileWorkersFallAsleep) {
  std::vector<std::jthread> callers;
  for (int threads = 2; threads < 6; ++threads) {
    callers.emplace_back([threads] {
      const ThreadScope scope(threads);
      std::vector<int> visits(threads);
      for (int round = 0; round < 2000; ++round) {
        ParallelFor(threads, 1, [&](int64_t i, int64_t) { ++visits[i]; });
        if (round % 7 == 0) oarlock::internal::RestThreads();
      }
      EXPECT_EQ(visits, std::vector<int>(threads, 2000));
    });
  }
}

#ifndef __SANITIZE_THREAD__  // TSan does not let the child of a threaded process start threads.
TEST(BuiltinPool, HasWorkersAgainAfterAFork) {
  OnEachThread(2, pthread_self);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const std::vector<pthread_t> ids = OnEachThread(2, pthread_self);
    _exit(ids[0] != ids[1] ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

TEST(DefaultThreads, FollowTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(oarlock::internal::BuiltinPool().threads(), 1);
  }).join();
}

// A pool that claims to have three threads, but runs every task on the caller, in reverse order.
class BackwardsPool final : public ThreadPool {
 public:
  int threads() const override { return 3; }
  void Run(int count, FunctionRef<void(int)> task) override {
    most_tasks = std::max(most_tasks, count);
    while (count > 0) task(--count);
  }
  int most_tasks = 0;
};

TEST(HostPool, RunsEveryBackendAndGivesTheSameBits) {
  const Array x = Random({2, 32, 20, 20}, 1);
  const Array w = Random({32, 32, 3, 3}, 2);
  Net net;
  net.Out(net(Conv{}, {net.In(x), net.Const(w)}));
  for (Options options : {Options{}, Untuned(), Untuned({.use_onednn = false})}) {
    EXPECT_EQ(net.OnlyStep(options).backend == "onednn",
              options.use_onednn && !options.kernels_off.empty());
    const auto pool = std::make_shared<BackwardsPool>();
    options.thread_pool = pool;
    const Tensor y = net.Run(options)[0];
    EXPECT_EQ(pool->most_tasks, 3);
    EXPECT_TRUE(Holds(y, NaiveConv({}, {x, w})));

    options.thread_pool = nullptr;
    options.threads = 3;
    EXPECT_EQ(y.ToVector<float>(), net.Run(options)[0].ToVector<float>());
  }
}

}  // namespace
}  // namespace oarlock::test
