// Cuts a matrix product into cache-sized tasks and shares them between threads.

#ifndef OARLOCK_KERNELS_TUNED_GEMM_SCHEDULE_H_
#define OARLOCK_KERNELS_TUNED_GEMM_SCHEDULE_H_

#include <cstdint>

#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal::kernels::tuned {

// Returns the size of one core's L2 cache, clamped to between 256 KiB and 2 MiB.
int64_t CacheBytes();

// Rounds a stride in floats up to an odd number of cache lines. Addresses that lie this far apart
// fall into different cache sets, and so do not evict each other.
constexpr int64_t Staggered(int64_t floats) { return ((floats + 15) / 16 | 1) * 16; }

// A task multiplies one block of rows by either all the panels or one of them. If the weights are
// larger than the data, the threads split the panels between them, so that each weight is fetched
// from memory once.
class Schedule {
 public:
  struct Shape {
    int64_t rows;
    // Each row keeps this many bytes in cache while the panels stream past.
    int64_t row_bytes;
    int64_t weight_bytes;
    int64_t step = 1;  // Blocks are multiples of this many rows.
  };
  Schedule(const Shape& shape, const Panels& panels, int threads);

  struct Task {
    int64_t begin;
    int64_t end;
    int64_t first_panel;
    int64_t last_panel;
    int worker;
    // This is the first task that its worker runs.
    bool first;
    // The worker's previous task had other rows, or there was none.
    bool new_rows;
    // The body may use this to remember its rows from one task of a worker to the next.
    Rows& kept;
  };
  // Calls `body` on every task in parallel. `rows` may be fewer than the constructor was given.
  void Run(int64_t rows, FunctionRef<void(const Task&)> body) const;

  int64_t max_rows() const { return block_; }
  // Returns whether the weights stay in the L2 cache from one block to the next.
  bool resident() const { return resident_; }

 private:
  int64_t block_;
  int64_t step_;
  int64_t panels_;
  // The panels are split into this many groups, which go to different threads.
  int64_t groups_ = 1;
  bool resident_;
  // Each task covers all the panels.
  bool all_panels_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_GEMM_SCHEDULE_H_
