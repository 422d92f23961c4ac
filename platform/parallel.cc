// Implements the parallel loops on top of a ThreadPool.

#include "oarlock/platform/parallel.h"
#include "oarlock/platform/options.h"

#include <xmmintrin.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <utility>

namespace oarlock {
namespace {

thread_local internal::ThreadScope::State current;

// Returns this thread's rounding mode, exception masks and treatment of denormals. They are the
// control bits of the MXCSR register, whose low six bits are status flags.
unsigned FloatSettings() { return _mm_getcsr() & 0xffc0; }

}  // namespace

void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body) {
  if (count <= 0) return;
  const int64_t max_workers = count / std::max<int64_t>(grain, 1);
  const int workers =
      max_workers < 2 ? 1 : std::min<int64_t>(max_workers, internal::CurrentThreads());
  if (workers == 1) return body(0, count, 0);

  const auto start = [&](int64_t w) { return count / workers * w + std::min(w, count % workers); };
  internal::RunTasks(workers, [&](int worker) { body(start(worker), start(worker + 1), worker); });
}

void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  ParallelFor(count, grain, [&](int64_t begin, int64_t end, int) { body(begin, end); });
}

namespace internal {

bool TaskQueue::Next(int64_t& task) {
  for (; left_ > 0; --left_, at_ = (at_ + 1) % shares_.size()) {
    Share& share = shares_[at_];
    task = std::atomic_ref(share.next).fetch_add(1, std::memory_order_relaxed);
    if (task < share.end) return true;
  }
  return false;
}

void ParallelTasks(int64_t count, FunctionRef<void(TaskQueue&, int)> body) {
  // The array has a fixed size to avoid an allocation. With more workers, several start on one
  // share.
  std::array<TaskQueue::Share, 64> storage;
  const int64_t workers = std::min<int64_t>(count, CurrentThreads());
  const int64_t used = std::min(workers, std::ssize(storage));
  for (int64_t i = 0; i < used; ++i) storage[i] = {count * i / used, count * (i + 1) / used};
  ParallelFor(workers, 1, [&](int64_t, int64_t, int worker) {
    TaskQueue queue({storage.begin(), storage.begin() + used}, static_cast<int>(worker % used));
    body(queue, worker);
  });
}

void RunTasks(int count, FunctionRef<void(int)> task) {
  if (count < 2 || current.in_task || CurrentThreads() == 1) {
    for (int i = 0; i < count; ++i) task(i);
    return;
  }
  const ThreadScope::State state{CurrentThreads(), current.pool, /*in_task=*/true,
                                 current.allocator};
  const unsigned settings = FloatSettings();
  // oneDNN may ask for more tasks than there are threads, so one thread may run several.
  const int shares = std::min(count, state.threads);
  std::atomic_flag failed;
  std::exception_ptr failure;
  (state.pool != nullptr ? *state.pool : BuiltinPool()).Run(shares, [&](int share) {
    const ThreadScope scope(state);
    // The worker computes under the caller's floating-point settings, and then restores its own.
    const unsigned own_settings = FloatSettings();
    if (own_settings != settings) _mm_setcsr(settings);
    try {
      for (int i = share; i < count; i += shares) task(i);
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
    if (own_settings != settings) _mm_setcsr(own_settings);
  });
  if (failure) std::rethrow_exception(failure);
}

int CurrentThreads() {
  if (current.threads > 0) return current.threads;
  if (current.pool != nullptr) return std::clamp(current.pool->threads(), 1, kMaxThreads);
  thread_local const int default_threads = std::min(BuiltinPool().threads(), kMaxThreads);
  return default_threads;
}

const std::shared_ptr<Allocator>* CurrentAllocator() { return current.allocator; }

ThreadScope::ThreadScope(int threads, ThreadPool* pool)
    : ThreadScope(State{threads, pool, current.in_task}) {}

ThreadScope::ThreadScope(const Options& options)
    : ThreadScope(State{options.threads, options.thread_pool.get(), current.in_task,
                        options.allocator ? &options.allocator : nullptr}) {}

ThreadScope::ThreadScope(const State& state) : saved_(std::exchange(current, state)) {}

ThreadScope::~ThreadScope() { current = saved_; }

}  // namespace internal
}  // namespace oarlock
