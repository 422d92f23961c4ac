// The second half of a transposed convolution. Output is gathered, so that each element is written
// once and takes its tail at once.

#include <algorithm>
#include <array>

#include "oarlock/kernels/native/tuned/loops.h"
#include "oarlock/platform/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/native/tuned/simd_overlaps.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/native/tuned/simd_tail.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::native::HWY_NAMESPACE {

// The taps [step * stride, (step + 1) * stride) of the input pixel q - step all land on the pixels
// [q * stride, (q + 1) * stride) of the uncropped output, and lie in the same order.
void SumOverlaps(const Overlaps& shared) {
  const Overlaps task = shared;  // Else each store might change it.
  const auto& [h, w, channels] = task.image;
  const int64_t run = w.stride * channels;
  const int64_t tap_row = w.kernel * channels;
  const int64_t crop = w.pad_begin * channels;
  const int64_t row_size = w.output * channels;
  const int64_t ring_row = w.input * task.pixel_stride;
  const int64_t steps_across = CeilDiv(w.kernel, w.stride);
  const int64_t first_q = w.pad_begin / w.stride;

  int64_t source = (task.begin + h.pad_begin) / h.stride;
  int64_t phase = (task.begin + h.pad_begin) % h.stride;
  int64_t slot = (task.first_row + source) % task.ring_rows;
  for (int64_t row = task.begin; row < task.end; ++row) {
    std::array<const float*, kMostOverlaps> rows;
    int count = 0;
    for (int64_t step = 0, tap = phase; tap < h.kernel && step <= source; ++step, tap += h.stride) {
      if (source - step >= h.input) continue;
      const int64_t at = slot >= step ? slot - step : slot - step + task.ring_rows;
      rows[count++] = task.ring + at * ring_row + tap * tap_row;
    }
    for (int64_t q = first_q; q * run < crop + row_size; ++q) {
      const int64_t first_step = std::max<int64_t>(0, q - w.input + 1);
      const int64_t last_step = std::min(steps_across, q + 1);
      const int64_t end = std::min(run, crop + row_size - q * run);
      for (int64_t at = std::max<int64_t>(0, crop - q * run); at < end; at += F::kLanes) {
        Floats sum = Bias(task.tail, at, end - at);
        for (int64_t step = first_step; step < last_step; ++step) {
          const int64_t width = std::min(end, tap_row - step * run) - at;
          if (width <= 0) break;
          const int64_t from = (q - step) * task.pixel_stride + step * run + at;
          Floats part = F::Set(0);
          for (int i = 0; i < count; ++i) part = part + F::LoadAny(rows[i] + from, width);
          sum = sum + part;
        }
        Finish(task.tail, task.y, [&](const auto& body) OARLOCK_INLINE {
          body(sum, Place{row * row_size + q * run + at - crop, at, end - at});
        });
      }
    }
    if (++phase < h.stride) continue;
    phase = 0;
    ++source;
    if (++slot == task.ring_rows) slot = 0;
  }
}

OverlapLoop PickOverlaps() { return SumOverlaps; }

}  // namespace oarlock::internal::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::native {

HWY_EXPORT(PickOverlaps);

OverlapLoop SimdOverlaps() { return HWY_DYNAMIC_DISPATCH(PickOverlaps)(); }

}  // namespace oarlock::internal::native
#endif
