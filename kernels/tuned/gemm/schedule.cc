#include "oarlock/kernels/tuned/gemm/schedule.h"

#include <Eigen/Core>
#include <algorithm>
#include <numeric>

#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// In multiply-adds: less than this does not earn a thread's wake-up.
constexpr int64_t kLeastTask = 1 << 17;
// Enough for the threads to end together.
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
  const bool small = std::max(shape.rows, tile) < 2 * kLeastTask / weights;
  const bool by_panels = !small && panels_ > 1 && shape.weight_bytes > shape.rows * shape.row_bytes;
  whole_ = resident_ && !by_panels;
  if (by_panels) groups_ = std::gcd<int64_t>(threads, panels_);

  // Weights that do not stay are fetched again for each block, so those blocks are long.
  const int64_t room = CacheBytes() / (whole_ ? 4 : 2);
  const int64_t longest = std::max(room / shape.row_bytes, (whole_ ? 2 : 8) * tile);
  const int64_t sharing = threads / groups_;
  int64_t blocks = CeilDiv(shape.rows, longest);
  if (whole_ && !small) {
    const int64_t shortest = std::max(2 * tile, kLeastTask / weights);
    blocks = std::max(blocks, std::min(threads * kBlocksPerThread, shape.rows / shortest));
  }
  if (!small && (!by_panels || blocks * panels_ < threads))
    blocks = CeilDiv(blocks, sharing) * sharing;
  block_ = CeilDiv(CeilDiv(shape.rows, step_), blocks) * step_;
}

void Schedule::Run(int64_t rows, FunctionRef<void(const Task&)> body) const {
  const int64_t blocks = CeilDiv(rows, block_);
  const int64_t steps = CeilDiv(rows, step_);
  const int64_t each = whole_ ? 1 : panels_ / groups_;
  ParallelTasks(groups_ * blocks * each, [&](TaskQueue& queue, int worker) {
    Rows kept;
    for (int64_t task = 0, last = -1; queue.Next(task);) {
      const int64_t block = task / each % blocks;
      const int64_t panel = task / each / blocks * each + task % each;
      body({block * steps / blocks * step_, std::min(rows, (block + 1) * steps / blocks * step_),
            panel, whole_ ? panels_ : panel + 1, worker, last < 0,
            std::exchange(last, block) != block, kept});
    }
  });
}

}  // namespace oarlock::internal::kernels::tuned
