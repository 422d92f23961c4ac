// Parallel loops for kernels, and the thread-local state that says which threads run them.

#ifndef OARLOCK_PLATFORM_PARALLEL_H_
#define OARLOCK_PLATFORM_PARALLEL_H_

#include <cstdint>
#include <memory>
#include <span>

#include "oarlock/platform/allocator.h"
#include "oarlock/platform/function_ref.h"
#include "oarlock/platform/thread_pool.h"

namespace oarlock {

struct Options;

// Splits [0, count) into at most one range for each thread, and calls `body(begin, end)` on each in
// parallel. It makes no range shorter than `grain`, unless `count` itself is. Within a kernel it
// uses the threads of the current run. An exception from `body` is rethrown to the caller.
void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

// This form calls `body(begin, end, worker)`, so that each range can use its own scratch memory.
// `worker` is below PrepareContext::threads().
void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body);

namespace internal {

// The largest value that Options::threads may have.
inline constexpr int kMaxThreads = 1024;

// Returns the grain for items that take `cost` simple operations each. A thread needs about 16,384
// of those to repay the cost of handing it work.
constexpr int64_t GrainFor(int64_t cost) { return 1 + 16384 / (cost + 1); }

// Hands out the tasks of ParallelTasks to one worker: first those of its own share, and then those
// that are left in the other shares.
class TaskQueue {
 public:
  // The tasks [next, end) that no worker has taken yet. Each share has its own cache line.
  struct alignas(64) Share {
    int64_t next;
    int64_t end;
  };
  TaskQueue(std::span<Share> shares, int own) : shares_(shares), at_(own), left_(shares.size()) {}

  // Claims a task and stores its index in `task`. Returns false once all are taken.
  bool Next(int64_t& task);

 private:
  std::span<Share> shares_;
  size_t at_;    // The share from which tasks are being taken.
  size_t left_;  // The number of shares not yet found empty.
};

// Runs tasks [0, count) with work stealing, by calling `body(queue, worker)` on each thread. A
// worker starts with its own range, as in ParallelFor, and then helps with the others. That evens
// out cores that differ in speed or are shared with other processes.
void ParallelTasks(int64_t count, FunctionRef<void(TaskQueue&, int)> body);

// Calls `task(i)` for each i below `count` on the current pool, under the caller's floating-point
// settings. A nested call, from within a task, runs serially on its own thread. The first exception
// from a task is rethrown to the caller.
void RunTasks(int count, FunctionRef<void(int)> task);

// Returns the number of ranges into which ParallelFor splits a long loop on this thread.
int CurrentThreads();

// Returns the host's allocator for this thread's scope, or null if there is none.
const std::shared_ptr<Allocator>* CurrentAllocator();

// While this object lives, the calling thread's parallel loops are split for `threads` threads and
// run on `pool`, or on the built-in pool if that is null. Only the split decides how sums round, so
// results never depend on how many threads the pool really has. A scope that is made from options
// also sends Allocate to their allocator, in those loops too.
class ThreadScope {
 public:
  struct State {
    int threads = 0;  // This is zero outside any scope.
    ThreadPool* pool = nullptr;
    bool in_task = false;  // The thread is running a task of RunTasks.
    const std::shared_ptr<Allocator>* allocator = nullptr;
  };

  explicit ThreadScope(int threads, ThreadPool* pool = nullptr);
  explicit ThreadScope(const Options& options);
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
