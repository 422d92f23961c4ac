// The built-in fork-join pool. The caller offers a share of the tasks to each worker of a team,
// runs its own share, and then runs every share that its worker has not started. So a worker that
// is asleep, or has lost its core to another process, delays nobody.

#include "oarlock/platform/thread_pool.h"

#include <dnnl_config.h>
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

// Waking a thread takes tens of microseconds, which is as long as many kernels run. So a waiting
// thread spins through the usual gap between two kernels, and sleeps only after this long.
constexpr auto kSpinTime = 1000us;
// After spinning for this long, a thread offers its core to any other that is ready to run there.
constexpr auto kYieldAfter = 20us;

// Spins for up to kSpinTime, and returns whether `done()` became true.
template <class Done>
bool SpinUntil(const Done& done) {
  if (done()) return true;
  for (const Clock::time_point start = Clock::now();;) {
    // Reading the clock costs more than polling, so poll several times for each reading.
    for (int i = 0; i < 16; ++i) {
      _mm_pause();
      if (done()) return true;
    }
    const Clock::duration waited = Clock::now() - start;
    if (waited > kSpinTime) return false;
    if (waited > kYieldAfter) sched_yield();
  }
}

// The tasks that one thread runs: `first`, `first + step` and so on, below `count`.
struct Share {
  const FunctionRef<void(int)>* task;
  int first;
  int step;
  int count;

  void Run() const {
    for (int i = first; i < count; i += step) (*task)(i);
  }
};

// One worker thread, and the cache line through which the caller that holds its team talks to it.
class alignas(64) Worker {
 public:
  // Starts the thread, or throws if the system refuses one. A worker is never destroyed.
  Worker() {
    std::thread([this] { WorkLoop(); }).detach();
  }

  void Offer(const Share& share) {
    share_ = share;
    if (state_.exchange(kOffered) == kAsleep) Wake();
  }

  // Takes the offered share back and runs it on the calling thread, unless the worker has started
  // it.
  void RunIfNotStarted() {
    if (state_.load() == kOffered && Transition(kOffered, kIdle)) share_.Run();
  }

  // Waits until the worker has finished the share that it is running, if any.
  void Join() {
    if (SpinUntil([&] { return state_.load() != kRunning; })) return;
    if (Transition(kRunning, kAwaited)) SleepWhile(kAwaited);
  }

  void SleepIfIdle() { Transition(kIdle, kAsleep); }

 private:
  // The states change as follows. kAwaited is kRunning with the caller asleep in Join.
  //
  //   kIdle    -> kAsleep             the worker has spun for kSpinTime, or SleepIfIdle is called
  //   kIdle or kAsleep -> kOffered    the caller offers a share
  //   kOffered -> kRunning or kIdle   the worker starts the share, or the caller takes it back
  //   kRunning -> kAwaited            the caller has spun for kSpinTime
  //   kRunning or kAwaited -> kIdle   the worker finishes
  // NOLINTNEXTLINE(performance-enum-size): a futex is 32 bits wide.
  enum State : uint32_t { kIdle, kAsleep, kOffered, kRunning, kAwaited };

  bool Transition(State from, State to) { return state_.compare_exchange_strong(from, to); }

  void SleepWhile(State state) {
    while (state_.load() == state) syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, state, nullptr);
  }
  void Wake() { syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT32_MAX); }

  [[noreturn]] void WorkLoop() {
    pthread_setname_np(pthread_self(), "oarlock");
    WidenAffinity();
    for (;;) {
      if (!SpinUntil([&] { return state_.load() != kIdle; })) SleepIfIdle();
      SleepWhile(kAsleep);
      if (!Transition(kOffered, kRunning)) continue;
      share_.Run();
      if (state_.exchange(kIdle) == kAwaited) Wake();
    }
  }

  // Adds the main thread's CPUs to the worker's affinity mask. A new thread inherits the mask of
  // its creator, which may be pinned to one core, but the worker will serve other callers too.
  static void WidenAffinity() {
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

// A group of workers that serves one caller at a time.
class Team {
 public:
  bool TryAcquire() { return !busy_.load(std::memory_order_relaxed) && !busy_.exchange(true); }
  void Release() { busy_.store(false, std::memory_order_release); }

  void Run(int count, FunctionRef<void(int)> task) {
    Grow(count - 1);
    const int helpers = std::min(count - 1, static_cast<int>(workers_.size()));
    for (int i = 0; i < helpers; ++i) workers_[i]->Offer({&task, i + 1, helpers + 1, count});
    Share{&task, 0, helpers + 1, count}.Run();
    for (int i = 0; i < helpers; ++i) workers_[i]->RunIfNotStarted();
    for (int i = 0; i < helpers; ++i) workers_[i]->Join();
  }

  void SleepIfIdle() {
    for (const std::unique_ptr<Worker>& worker : workers_) worker->SleepIfIdle();
  }

  std::atomic<Team*> next = nullptr;  // The pool keeps its teams in a linked list.

 private:
  // Adds workers until there are `size`. If the system refuses a thread, the team stays smaller,
  // and tries again a little later.
  void Grow(size_t size) {
    if (workers_.size() >= size || Clock::now() < retry_at_) return;
    try {
      workers_.reserve(size);
      while (workers_.size() < size) workers_.push_back(std::make_unique<Worker>());
    } catch (const std::exception&) {
      retry_at_ = Clock::now() + 100ms;
    }
  }

  std::atomic<bool> busy_ = false;
  std::vector<std::unique_ptr<Worker>> workers_;
  Clock::time_point retry_at_;
};

// Gives each concurrent caller its own team, so there are as many teams as there have ever been
// callers at once. Teams last as long as the process.
class ForkJoinPool final : public ThreadPool {
 public:
  int threads() const override { return AvailableCpus(); }

  void Run(int count, FunctionRef<void(int)> task) override {
    Team& team = Acquire();
    team.Run(count, task);
    team.Release();
  }

  void SleepIfIdle() {
    for (Team* team = first_.load(); team != nullptr; team = team->next.load()) {
      if (!team->TryAcquire()) continue;
      team->SleepIfIdle();
      team->Release();
    }
  }

  // Runs in the child of a fork, which has none of the worker threads and must make new teams.
  void DropTeams() { first_.store(nullptr); }

 private:
  // Claims the first free team, and appends a new one if all are busy. It takes no lock.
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

// The pool is never destroyed, since a host's threads may still use it while the process exits.
ForkJoinPool& GlobalPool() {
  static ForkJoinPool* const pool = [] {
    auto* made = new ForkJoinPool;
    pthread_atfork(nullptr, nullptr, [] { GlobalPool().DropTeams(); });
    return made;
  }();
  return *pool;
}

}  // namespace

ThreadPool& BuiltinPool() {
#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP
  // With oneDNN's OpenMP build, all kernels run on OpenMP's team, since two pools would compete.
  struct OpenMpPool final : ThreadPool {
    int threads() const override { return GlobalPool().threads(); }
    void Run(int count, FunctionRef<void(int)> task) override {
#pragma omp parallel for num_threads(count) schedule(static, 1)
      for (int i = 0; i < count; ++i) task(i);
    }
  };
  static auto* const pool = new OpenMpPool;
  return *pool;
#else
  return GlobalPool();
#endif
}

void RestThreads() { GlobalPool().SleepIfIdle(); }

}  // namespace oarlock::internal
