// Implements the loops around the GEMM microkernel. gemm.h shows the loop nest.

#include "oarlock/kernels/tuned/gemm/gemm.h"

#include <algorithm>
#include <utility>

#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// A slice's rows of input and output have about this many floats, which is most of an L1 cache.
constexpr int64_t kSliceFloats = 6144;

constexpr int64_t kFloatBytes = sizeof(float);

// Returns how many parts the depth needs for each to fit a quarter of the L2 cache and not drift.
int64_t PartsOf(const Panels& panels) {
  return std::max(CeilDiv(panels.depth() * panels.widest() * sizeof(float), CacheBytes() / 4),
                  CeilDiv(panels.depth(), Panels::kMaxPartDepth));
}

}  // namespace

Gemm::Gemm(const Panels& panels, std::vector<int64_t> taps, int64_t rows, int64_t row_floats,
           int threads, int64_t step)
    : panels_(panels),
      taps_(std::move(taps)),
      parts_(PartsOf(panels)),
      threads_(threads),
      widened_floats_(panels.stored() == DType::kF32
                          ? 0
                          : Staggered(CeilDiv(panels.depth(), parts_) * panels.widest())),
      schedule_({rows, row_floats * kFloatBytes, panels.size() * kFloatBytes, step}, panels,
                threads) {}

void Gemm::Multiply(const GemmArgs& whole, int64_t width, float* widened) const {
  if (parts_ == 1 && widened_floats_ == 0) return panels_.simd().multiply(whole);
  const bool by_taps = taps_.size() > 1;
  const int64_t length = by_taps ? std::ssize(taps_) : whole.depth;
  const int64_t parts = std::min(length, parts_);
  for (int64_t i = 0; i < parts; ++i) {
    const int64_t begin = i * length / parts;
    const int64_t count = (i + 1) * length / parts - begin;
    GemmArgs part = whole;
    if (by_taps) {
      part.taps = whole.taps.subspan(begin, count);
    } else {
      part.a.data += begin;
      part.depth = count;
    }
    part.panel += panels_.FloatsFor(begin * (by_taps ? whole.depth : 1) * width);
    const int64_t elements = part.depth * std::ssize(part.taps) * width;
    if (parts > 1) part.next = Ahead(part.panel, panels_.FloatsFor(elements));
    if (widened_floats_ > 0)
      SimdHalfCast(panels_.stored(), DType::kF32)(std::exchange(part.panel, widened), widened,
                                                  elements);
    part.accumulate = i > 0;
    // The first part starts from the bias, and only the last applies the rest of the epilogue.
    if (i + 1 < parts) part.epilogue = {.bias = whole.epilogue.bias};
    panels_.simd().multiply(part);
  }
}

void Gemm::RunOnRows(const float* a, const float* weights, const Result& y, Done done,
                     float* scratch) const {
  const int64_t depth = panels_.depth();
  if (y.rows > kFewRows) {
    const auto locate = [&](int64_t begin, int64_t, int) { return Rows{a, depth}.From(begin); };
    return Run(locate, weights, y, done, scratch);
  }
  // Each thread reads one long stretch of the weights, as memory likes best. A task is a few
  // panels, so that a thread which is ahead can help another.
  constexpr int64_t kTaskElements = 1 << 15;
  const int64_t tasks = std::clamp<int64_t>(panels_.size() / kTaskElements, 1, panels_.count());
  const FewRowsLoop multiply = SimdFewRows(panels_.stored());
  ParallelTasks(tasks, [&](TaskQueue& queue, int) {
    for (int64_t task = 0; queue.Next(task);) {
      const int64_t first = task * panels_.count() / tasks;
      const int64_t last = (task + 1) * panels_.count() / tasks;
      for (int64_t panel = first; panel < last; ++panel) {
        const int64_t column = panels_.Begin(panel);
        multiply({.a = {a, depth},
                  .rows = y.rows,
                  .depth = depth,
                  .panel = weights + panels_.FloatsFor(panels_.Offset(panel)),
                  .columns = panels_.Columns(panel),
                  .y = y.data + column,
                  .y_stride = y.stride,
                  .epilogue = y.epilogue.At(column, column)});
      }
      const int64_t begin = panels_.Begin(first);
      done(begin, std::min(panels_.columns(), panels_.Begin(last)) - begin, y.rows, y.stride);
    }
  });
}

void Gemm::Run(Source source, const float* weights, const Result& y, Done done,
               float* scratch) const {
  schedule_.Run(y.rows, [&](const Schedule::Task& task) {
    if (task.new_rows) task.kept = source(task.begin, task.end, task.worker);
    // A task with several panels takes a few rows at a time through all of them. Those rows are
    // then read from the L1 cache, and the result is written in order.
    const bool several = task.last_panel - task.first_panel > 1;
    const int64_t count = task.end - task.begin;
    const Rows& a = task.kept;
    const std::span<const float> following = a.offsets ? a.next : Ahead(a.data, count * a.stride);
    const int64_t tile = panels_.simd().tile_rows;
    const int64_t slice =
        std::max<int64_t>(4, kSliceFloats / (panels_.depth() + panels_.columns()) / tile) * tile;
    const int64_t first = panels_.Begin(task.first_panel);
    const int64_t columns = std::min(panels_.columns(), panels_.Begin(task.last_panel)) - first;
    for (int64_t row = 0, height = 0; row < count; row += height) {
      // A panel that must be widened is used for all the rows at once.
      height = several && widened_floats_ == 0 && count - row >= 2 * slice ? slice : count - row;
      const int64_t start = (task.begin + row) * y.stride;
      for (int64_t panel = task.first_panel; panel < task.last_panel; ++panel) {
        const int64_t column = panels_.Begin(panel);
        const float* packed = weights + panels_.FloatsFor(panels_.Offset(panel));
        // Choose what the microkernel prefetches. If the weights may not be in cache yet, that is
        // the next panel. Otherwise each call prefetches its share of the next block's rows.
        std::span<const float> next;
        if (several ? !task.first || row > 0 : panels_.count() == 1 && schedule_.resident()) {
          const int64_t calls = count * panels_.count();
          const int64_t done = row * panels_.count() + panel * height;
          next =
              following.subspan(following.size() * done / calls, following.size() * height / calls);
        } else {
          next = Ahead(packed, panels_.FloatsFor(panels_.depth() * panels_.Width(panel)));
        }
        Multiply({.a = a.From(row),
                  .rows = height,
                  .taps = taps_,
                  .depth = panels_.depth() / std::ssize(taps_),
                  .panel = packed,
                  .columns = panels_.Columns(panel),
                  .y = y.data + start + column,
                  .y_stride = y.stride,
                  .next = next,
                  .epilogue = y.epilogue.At(start + column, column)},
                 panels_.Width(panel), scratch + task.worker * widened_floats_);
      }
      done(start + first, columns, height, y.stride);
    }
  });
}

}  // namespace oarlock::internal::kernels::tuned
