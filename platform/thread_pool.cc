// A fork-join pool. The caller offers a share of the tasks to each worker of a team, runs its own
// share, and then takes back every share that has not been started. So a worker that is asleep, or
// has lost its core to another process, delays nobody.

#include "oarlock/platform/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "oarlock/platform/cpu_count.h"

namespace oarlock::internal {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Waking a thread takes tens of microseconds, which is as long as many steps take. So a thread that
// waits keeps its core through the usual gap between two steps, and only then sleeps.
constexpr auto kSpinTime = 1000us;
// After this long it offers its core to any other thread that is ready to run there.
constexpr auto kYieldAfter = 20us;

// Returns whether `done()` came true in that time.
template <class Done>
bool SpinUntil(const Done& done) {
  if (done()) return true;
  for (const Clock::time_point start = Clock::now();;) {
    for (int i = 0; i < 16; ++i) {
      _mm_pause();
      if (done()) return true;
    }
    const Clock::duration waited = Clock::now() - start;
    if (waited > kSpinTime) return false;
    if (waited > kYieldAfter) sched_yield();
  }
}

// The tasks `first`, `first + step` and so on, below `count`.
struct Share {
  const FunctionRef<void(int)>* task;
  int first;
  int step;
  int count;

  void Run() const {
    for (int i = first; i < count; i += step) (*task)(i);
  }
};

// One thread, and the cache line through which the team's caller talks to it.
class alignas(64) Worker {
 public:
  // Throws if the system has no thread to give.
  void Start() {
    std::thread([this] { Serve(); }).detach();
  }

  void Offer(const Share& share) {
    share_ = share;
    if (state_.exchange(kOffered) == kAsleep) Wake();
  }

  // Runs the share on the calling thread, unless the worker has started it.
  void TakeBack() {
    if (state_.load() == kOffered && Change(kOffered, kIdle)) share_.Run();
  }

  void Join() {
    if (SpinUntil([&] { return state_.load() != kRunning; })) return;
    if (Change(kRunning, kAwaited)) SleepWhile(kAwaited);
  }

  void Rest() { Change(kIdle, kAsleep); }

 private:
  // kAwaited is kRunning with the caller asleep.
  // NOLINTNEXTLINE(performance-enum-size): a futex is 32 bits wide.
  enum State : uint32_t { kIdle, kAsleep, kOffered, kRunning, kAwaited };

  bool Change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  void SleepWhile(State state) {
    while (state_.load() == state) syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, state, nullptr);
  }
  void Wake() { syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT32_MAX); }

  [[noreturn]] void Serve() {
    pthread_setname_np(pthread_self(), "oarlock");
    ShareTheProcessCpus();
    for (;;) {
      if (!SpinUntil([&] { return state_.load() != kIdle; })) Rest();
      SleepWhile(kAsleep);
      if (!Change(kOffered, kRunning)) continue;
      share_.Run();
      if (state_.exchange(kIdle) == kAwaited) Wake();
    }
  }

  // A new thread inherits the affinity of its maker, which may be pinned to one core. The worker
  // will serve other callers too.
  static void ShareTheProcessCpus() {
    cpu_set_t own;
    cpu_set_t process;
    if (sched_getaffinity(0, sizeof(own), &own) != 0) return;
    if (sched_getaffinity(getpid(), sizeof(process), &process) != 0) return;
    CPU_OR(&own, &own, &process);
    sched_setaffinity(0, sizeof(own), &own);
  }

  std::atomic<State> state_ = kIdle;
  Share share_{};
};

// The workers of one caller at a time.
class Team {
 public:
  bool TryAcquire() { return !busy_.load(std::memory_order_relaxed) && !busy_.exchange(true); }
  void Release() { busy_.store(false, std::memory_order_release); }

  void Run(int count, FunctionRef<void(int)> task) {
    Grow(count - 1);
    const int helpers = std::min(count - 1, static_cast<int>(workers_.size()));
    for (int i = 0; i < helpers; ++i) workers_[i]->Offer({&task, i + 1, helpers + 1, count});
    Share{&task, 0, helpers + 1, count}.Run();
    for (int i = 0; i < helpers; ++i) workers_[i]->TakeBack();
    for (int i = 0; i < helpers; ++i) workers_[i]->Join();
  }

  void Rest() {
    for (const std::unique_ptr<Worker>& worker : workers_) worker->Rest();
  }

  std::atomic<Team*> next = nullptr;

 private:
  // If the system refuses a thread, the team stays smaller, and tries again a little later.
  void Grow(size_t size) {
    if (workers_.size() >= size || Clock::now() < retry_at_) return;
    try {
      workers_.reserve(size);
      while (workers_.size() < size) {
        auto worker = std::make_unique<Worker>();
        worker->Start();
        workers_.push_back(std::move(worker));
      }
    } catch (const std::exception&) {
      retry_at_ = Clock::now() + 100ms;
    }
  }

  std::atomic<bool> busy_ = false;
  std::vector<std::unique_ptr<Worker>> workers_;
  Clock::time_point retry_at_;
};

// There are as many teams as there have been callers at once. They last as long as the process.
class ForkJoinPool final : public ThreadPool {
 public:
  int threads() const override { return AvailableCpus(); }

  void Run(int count, FunctionRef<void(int)> task) override {
    Team& team = Acquire();
    team.Run(count, task);
    team.Release();
  }

  void Rest() {
    for (Team* team = first_.load(); team != nullptr; team = team->next.load()) {
      if (!team->TryAcquire()) continue;
      team->Rest();
      team->Release();
    }
  }

  // The child of a fork has none of the workers, so it makes new teams.
  void Forget() { first_.store(nullptr); }

 private:
  Team& Acquire() {
    for (std::atomic<Team*>* link = &first_;;) {
      Team* team = link->load();
      if (team == nullptr) {
        auto fresh = std::make_unique<Team>();
        if (link->compare_exchange_strong(team, fresh.get())) team = fresh.release();
      }
      if (team->TryAcquire()) return *team;
      link = &team->next;
    }
  }

  std::atomic<Team*> first_ = nullptr;
};

// It is never destroyed, since a host's threads may still be running while the process exits.
ForkJoinPool& ThePool() {
  static ForkJoinPool* const pool = [] {
    auto* made = new ForkJoinPool;
    pthread_atfork(nullptr, nullptr, [] { ThePool().Forget(); });
    return made;
  }();
  return *pool;
}

}  // namespace

ThreadPool& BuiltinPool() { return ThePool(); }

void RestThreads() { ThePool().Rest(); }

}  // namespace oarlock::internal
