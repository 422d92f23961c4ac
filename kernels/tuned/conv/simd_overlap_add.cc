// The overlap-add microkernel, which is the second step of overlap_add.cc. It gathers instead of
// scattering, so each output element is written once and gets its epilogue in registers. The
// register tile is one vector from each of 6 consecutive runs, or from 1 run at the edges.
//
//   for each 6 runs q .. q+5:
//     for each vector of a run's stride * channels elements:
//       sums[0 .. 5] = bias
//       for each step, and each contributing input row:
//         sums[i] += products[row][pixel q + i - step][taps from step * stride on]
//       apply the register epilogue and store

#include <algorithm>
#include <array>

#include "oarlock/kernels/tuned/microkernels.h"
#include "oarlock/platform/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/conv/simd_overlap_add.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/gemm/epilogue_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

// Computes the elements [begin, end) of each of `count` runs, starting at run `q`. All of those
// runs must receive the steps [first, last).
template <int count>
HWY_INLINE void SumRuns(const Overlaps& task, int64_t q, int64_t first, int64_t last, int64_t begin,
                        int64_t end) {
  const int64_t run = task.w.stride * task.channels;
  for (int64_t at = begin; at < end; at += F::kLanes) {
    std::array<Floats, count> sums;
    const int64_t start = q * run + at - task.w.pad_begin * task.channels;
    Unrolled<count>([&](int i) OARLOCK_INLINE {
      sums[i] = Bias(task.epilogue, at, end - at);
      Prefetch(task.y + start + (2 * count + i) * run);
    });
    for (int64_t step = first; step < last; ++step) {
      const int64_t width = std::min(end, task.w.kernel * task.channels - step * run) - at;
      if (width <= 0) break;
      const int64_t from = (q - step - task.first_pixel) * task.pixel_stride + step * run + at;
      for (const float* row : task.rows) {
        Unrolled<count>([&](int i) OARLOCK_INLINE {
          sums[i] = sums[i] + F::LoadAny(row + from + i * task.pixel_stride, width);
        });
      }
    }
    ApplyAndStore(task.epilogue, task.y, [&](const auto& body) OARLOCK_INLINE {
      Unrolled<count>([&](int i)
                          OARLOCK_INLINE { body(sums[i], Slot{start + i * run, at, end - at}); });
    });
  }
}

void SumOverlaps(const Overlaps& shared) {
  constexpr int kRuns = 6;
  // The compiler must assume that any store changes `shared`, but can keep a copy in registers.
  const Overlaps task = shared;
  const WindowAxis& w = task.w;
  const int64_t run = w.stride * task.channels;
  const int64_t steps = CeilDiv(w.kernel, w.stride);
  // The runs [inner_begin, inner_end) are not cropped and receive every step.
  const int64_t inner_begin = std::max(steps - 1, CeilDiv(w.pad_begin, w.stride));
  const int64_t inner_end = std::min({task.end, w.input, (w.pad_begin + w.output) / w.stride});
  for (int64_t q = task.begin; q < task.end;) {
    if (q >= inner_begin && q + kRuns <= inner_end) {
      SumRuns<kRuns>(task, q, 0, steps, 0, run);
      q += kRuns;
      continue;
    }
    const int64_t crop = w.pad_begin * task.channels - q * run;
    SumRuns<1>(task, q, std::max<int64_t>(0, q - w.input + 1), std::min(steps, q + 1),
               std::max<int64_t>(0, crop), std::min(run, crop + w.output * task.channels));
    ++q;
  }
}

OverlapLoop PickOverlaps() { return SumOverlaps; }

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(PickOverlaps);

OverlapLoop SimdOverlaps() { return HWY_DYNAMIC_DISPATCH(PickOverlaps)(); }

}  // namespace oarlock::internal::kernels::tuned
#endif
