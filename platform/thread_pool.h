// The thread pool interface that a host may implement, and access to the built-in pool.

#ifndef OARLOCK_PLATFORM_THREAD_POOL_H_
#define OARLOCK_PLATFORM_THREAD_POOL_H_

#include "oarlock/platform/function_ref.h"

namespace oarlock {

// The threads on which all kernels run, including oneDNN's. A host that has a pool of its own
// implements this class and passes it as Options::thread_pool, so that two pools do not compete for
// the cores.
class ThreadPool {
 public:
  virtual ~ThreadPool() = default;

  // Returns how many tasks the pool can run at once, counting the calling thread. This is the
  // default for Options::threads.
  virtual int threads() const = 0;

  // Calls `task(i)` once for each i below `count`, and returns when all are done. Tasks never throw
  // or wait for each other, so they may run in any order and on any threads, or all on the calling
  // one. Several threads may call this at once.
  virtual void Run(int count, FunctionRef<void(int)> task) = 0;
};

namespace internal {

// Returns Oarlock's own pool, which the whole process shares.
ThreadPool& BuiltinPool();

// Puts the built-in pool's idle workers to sleep at once. They would otherwise spin for a
// millisecond.
void RestThreads();

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_THREAD_POOL_H_
