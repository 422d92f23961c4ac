#include "oarlock/platform/parallel.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>

namespace oarlock {

void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body) {
  if (count <= 0) return;
  const int64_t most = count / std::max<int64_t>(grain, 1);
  if (most < 2 || omp_get_max_threads() == 1 || omp_in_parallel() != 0) return body(0, count, 0);

  std::exception_ptr failure;
  // Always the whole team: libgomp ends and restarts threads when the team size changes.
#pragma omp parallel
  {
    const int64_t workers = std::min<int64_t>(most, omp_get_num_threads());
    const int worker = omp_get_thread_num();
    const auto start = [&](int64_t w) {
      return count / workers * w + std::min(w, count % workers);
    };
    try {
      if (worker < workers) body(start(worker), start(worker + 1), worker);
    } catch (...) {
#pragma omp critical(oarlock_failure)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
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
  std::array<TaskQueue::Share, 64> storage;  // More workers than this have shares in common.
  const int64_t workers = std::min<int64_t>(count, omp_get_max_threads());
  const int64_t used = std::min(workers, std::ssize(storage));
  for (int64_t i = 0; i < used; ++i) storage[i] = {count * i / used, count * (i + 1) / used};
  ParallelFor(workers, 1, [&](int64_t, int64_t, int worker) {
    TaskQueue queue({storage.begin(), storage.begin() + used}, static_cast<int>(worker % used));
    body(queue, worker);
  });
}

int DefaultThreads() { return omp_get_max_threads(); }

void ReleaseThreads() { omp_pause_resource_all(omp_pause_soft); }

void RestThreads(int threads) {
  if (threads == 0) threads = DefaultThreads();
  if (threads == 1 || omp_in_parallel() != 0) return;
  const int cpus = omp_get_num_procs();
  if (threads <= cpus / 2) return ReleaseThreads();
  // A new thread may start on its maker's core, and stall it for milliseconds. So where few cores
  // are free the workers are kept: libgomp's hardly spin while they outnumber the CPUs. The next
  // loop ends the extra ones.
  const ThreadScope crowd(std::max(threads, cpus + 1));
#pragma omp parallel
  {
#pragma omp barrier  // The compiler drops an empty region.
  }
}

ThreadScope::ThreadScope(int threads)
    : threads_(threads), saved_(omp_get_max_threads()), dynamic_(omp_get_dynamic() != 0) {
  if (dynamic_) omp_set_dynamic(0);
  if (threads_ != saved_) omp_set_num_threads(threads_);
}

ThreadScope::~ThreadScope() {
  if (dynamic_) omp_set_dynamic(1);
  if (threads_ != saved_) omp_set_num_threads(saved_);
}

}  // namespace internal
}  // namespace oarlock
