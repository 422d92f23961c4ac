#ifndef OARLOCK_KERNELS_TUNED_GEMM_SCHEDULE_H_
#define OARLOCK_KERNELS_TUNED_GEMM_SCHEDULE_H_

#include <cstdint>

#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal::kernels::tuned {

// What a core's second-level cache holds.
int64_t CacheBytes();

// A distance of at least so many floats, in an odd number of cache lines. Places that lie so far
// apart fall in different sets.
constexpr int64_t Staggered(int64_t floats) { return ((floats + 15) / 16 | 1) * 16; }

// How threads share a product: as blocks of rows, each times some of the panels. Where the weights
// outweigh the data, threads split the panels, so that each weight is fetched once.
class Schedule {
 public:
  struct Shape {
    int64_t rows;
    int64_t row_bytes;  // What a row keeps in cache while the panels pass.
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
    bool first;  // Of its worker.
    bool fresh;  // The worker's task before this one had other rows.
    Rows& kept;  // For the worker's own use from task to task.
  };
  // `rows` may be fewer than were planned.
  void Run(int64_t rows, FunctionRef<void(const Task&)> body) const;

  int64_t most_rows() const { return block_; }
  // Whether the weights stay in cache from one block to the next.
  bool resident() const { return resident_; }

 private:
  int64_t block_;
  int64_t step_;
  int64_t panels_;
  int64_t groups_ = 1;
  bool resident_;
  bool whole_;  // A task has all panels.
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_GEMM_SCHEDULE_H_
