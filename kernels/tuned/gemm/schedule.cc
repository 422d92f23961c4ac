// Chooses the block size of a matrix product and runs its tasks.

#include "oarlock/kernels/tuned/gemm/schedule.h"

#include <Eigen/Core>
#include <algorithm>
#include <numeric>

#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// A task with fewer multiply-adds than this does not pay for waking a thread.
constexpr int64_t kMinTaskCost = 1 << 17;
// With this many blocks each, the threads finish at about the same time.
constexpr int64_t kBlocksPerThread = 4;

}  // namespace

int64_t CacheBytes() {
  static const int64_t bytes = std::clamp<int64_t>(Eigen::l2CacheSize(), 256 << 10, 2 << 20);
  return bytes;
}

Schedule::Schedule(const Shape& shape, const Panels& panels, int threads)
    : step_(shape.step),
      panels_(panels.count()),
      resident_(shape.weight_bytes <= CacheBytes() * 3 / 5) {
  const int64_t weights = shape.weight_bytes / sizeof(float);
  const int64_t tile = panels.simd().tile_rows;
  const bool small = std::max(shape.rows, tile) < 2 * kMinTaskCost / weights;
  const bool by_panels = !small && panels_ > 1 && shape.weight_bytes > shape.rows * shape.row_bytes;
  all_panels_ = resident_ && !by_panels;
  if (by_panels) groups_ = std::gcd<int64_t>(threads, panels_);

  // Weights that do not stay in cache are fetched again for each block, so the blocks are made
  // longer in that case.
  const int64_t room = CacheBytes() / (all_panels_ ? 4 : 2);
  const int64_t longest = std::max(room / shape.row_bytes, (all_panels_ ? 2 : 8) * tile);
  const int64_t sharing = threads / groups_;
  int64_t blocks = CeilDiv(shape.rows, longest);
  if (all_panels_ && !small) {
    const int64_t shortest = std::max(2 * tile, kMinTaskCost / weights);
    blocks = std::max(blocks, std::min(threads * kBlocksPerThread, shape.rows / shortest));
  }
  if (!small && (!by_panels || blocks * panels_ < threads))
    blocks = CeilDiv(blocks, sharing) * sharing;
  block_ = CeilDiv(CeilDiv(shape.rows, step_), blocks) * step_;
}

void Schedule::Run(int64_t rows, FunctionRef<void(const Task&)> body) const {
  const int64_t blocks = CeilDiv(rows, block_);
  const int64_t steps = CeilDiv(rows, step_);
  const int64_t each = all_panels_ ? 1 : panels_ / groups_;
  ParallelTasks(groups_ * blocks * each, [&](TaskQueue& queue, int worker) {
    Rows kept;
    for (int64_t task = 0, last = -1; queue.Next(task);) {
      const int64_t block = task / each % blocks;
      const int64_t panel = task / each / blocks * each + task % each;
      body({block * steps / blocks * step_, std::min(rows, (block + 1) * steps / blocks * step_),
            panel, all_panels_ ? panels_ : panel + 1, worker, last < 0,
            std::exchange(last, block) != block, kept});
    }
  });
}

}  // namespace oarlock::internal::kernels::tuned
