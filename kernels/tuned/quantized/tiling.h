// Cuts a quantized product into tasks, each of which is one block of rows by a few panels.

#ifndef OARLOCK_KERNELS_TUNED_QUANTIZED_TILING_H_
#define OARLOCK_KERNELS_TUNED_QUANTIZED_TILING_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {

class Tiling {
 public:
  // A task has at most this many columns.
  static constexpr int64_t kMaxColumns = 64;

  struct Shape {
    int64_t blocks;
    int64_t columns;
    int64_t panel_columns;
    double multiply_adds;
    // If it is set, the threads split the columns, so that each weight is read by only one of them.
    bool weights_dominate;
  };
  Tiling(const Shape& shape, int threads) : blocks_(shape.blocks), columns_(shape.columns) {
    // Less work than this does not pay for waking a thread.
    constexpr double kLeastToShare = 1 << 16;
    constexpr int64_t kTasksPerThread = 8;
    is_shared_ = threads > 1 && shape.multiply_adds >= kLeastToShare;
    while (is_shared_ && width_ > shape.panel_columns &&
           blocks_ * CeilDiv(columns_, width_) < kTasksPerThread * threads) {
      width_ /= 2;
    }
    const int64_t all = CeilDiv(columns_, width_);
    parts_ = is_shared_ && shape.weights_dominate ? std::min<int64_t>(threads, all) : 1;
    each_ = CeilDiv(all, parts_);
  }

  struct Task {
    int64_t block;
    int64_t column;
    int64_t columns;
    int worker;
    bool is_new_block;  // The worker's previous task had another block, or there was none.
  };
  template <class Body>
  void Run(const Body& body) const {
    const auto run = [&](int64_t task, int worker, int64_t& last) {
      const int64_t block = task / each_ % blocks_;
      const int64_t column = (task / each_ / blocks_ * each_ + task % each_) * width_;
      if (column >= columns_) return;
      body(Task{block, column, std::min(width_, columns_ - column), worker,
                std::exchange(last, block) != block});
    };
    const int64_t tasks = parts_ * blocks_ * each_;
    if (!is_shared_) {
      for (int64_t task = 0, last = -1; task < tasks; ++task) run(task, 0, last);
      return;
    }
    ParallelTasks(tasks, [&](TaskQueue& queue, int worker) {
      for (int64_t task = 0, last = -1; queue.Next(task);) run(task, worker, last);
    });
  }

 private:
  int64_t blocks_;
  int64_t columns_;
  int64_t width_ = kMaxColumns;
  // The columns are split into so many parts, each with `each_` tasks for a block.
  int64_t parts_;
  int64_t each_;
  bool is_shared_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_QUANTIZED_TILING_H_
