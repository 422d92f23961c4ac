#ifndef OARLOCK_PLATFORM_PARALLEL_H_
#define OARLOCK_PLATFORM_PARALLEL_H_

#include <cstdint>
#include <span>

#include "oarlock/platform/function_ref.h"
#include "oarlock/platform/thread_pool.h"

namespace oarlock {

// Splits [0, count) into one range for each thread, none shorter than `grain`, and calls
// `body(begin, end)` on each. In a kernel, the threads are those of its run. An exception reaches
// the caller.
void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

// The same with `body(begin, end, worker)`, for scratch memory of each thread's own. `worker` is
// below PrepareContext::threads().
void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body);

namespace internal {

inline constexpr int kMaxThreads = 1024;

// The grain for items of `cost` simple operations each, so that a thread earns its wake-up.
constexpr int64_t GrainFor(int64_t cost) { return 1 + 16384 / (cost + 1); }

// A worker's view of the tasks of ParallelTasks.
class TaskQueue {
 public:
  struct alignas(64) Share {
    int64_t next;
    int64_t end;
  };
  TaskQueue(std::span<Share> shares, int own) : shares_(shares), at_(own), left_(shares.size()) {}

  // Takes a task that no one else has, or returns false.
  bool Next(int64_t& task);

 private:
  std::span<Share> shares_;
  size_t at_;
  size_t left_;
};

// Calls `body(queue, worker)` on each thread. A worker has a range of [0, count) as in ParallelFor,
// and then helps with the others': cores that are shared or unlike do not keep one pace.
void ParallelTasks(int64_t count, FunctionRef<void(TaskQueue&, int)> body);

// Calls `task(i)` for each i below `count` on the current pool, under the caller's floating-point
// settings. Within a task it uses only the calling thread. An exception reaches the caller.
void RunTasks(int count, FunctionRef<void(int)> task);

// The number of ranges into which ParallelFor cuts a long loop on this thread.
int CurrentThreads();

// While it lasts, the calling thread's loops are cut for `threads` and run on `pool`, or if that is
// null on the built-in one. The cut alone decides how sums round, so results never depend on how
// many threads the pool really has.
class ThreadScope {
 public:
  struct State {
    int threads = 0;  // Zero outside any scope.
    ThreadPool* pool = nullptr;
    bool in_task = false;
  };

  explicit ThreadScope(int threads, ThreadPool* pool = nullptr);
  explicit ThreadScope(const State& state);
  ~ThreadScope();
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

 private:
  State saved_;
};

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_PARALLEL_H_
