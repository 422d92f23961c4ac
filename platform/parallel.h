#ifndef OARLOCK_PLATFORM_PARALLEL_H_
#define OARLOCK_PLATFORM_PARALLEL_H_

#include <cstdint>

#include "oarlock/platform/function_ref.h"

namespace oarlock {

// Splits [0, count) into one range for each thread, none shorter than `grain`, and calls
// `body(begin, end)` on each. The threads are oneDNN's. An exception reaches the caller.
void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

// The same with `body(begin, end, worker)`, for scratch memory of each thread's own. `worker` is
// below PrepareContext::threads().
void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t, int)> body);

namespace internal {

inline constexpr int kMaxThreads = 1024;

// The grain for items of `cost` simple operations each, so that a thread earns its wake-up.
constexpr int64_t GrainFor(int64_t cost) { return 1 + 16384 / (cost + 1); }

int DefaultThreads();

// Sets the calling thread's OpenMP team size, and puts the host's settings back. oneDNN divides its
// work for a whole team, so OpenMP may not hand out a smaller one meanwhile.
class ThreadScope {
 public:
  explicit ThreadScope(int threads);
  ~ThreadScope();
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

 private:
  int threads_;
  int saved_;
  bool dynamic_;
};

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_PARALLEL_H_
