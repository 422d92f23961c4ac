// Depthwise convolution: a vector of channels, for a run of pixels at a time.

#include <algorithm>
#include <array>

#include "oarlock/kernels/native/tuned/loops.h"
#include "oarlock/platform/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/native/tuned/simd_depthwise.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/native/tuned/simd_tail.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::native::HWY_NAMESPACE {

constexpr int kPixels = 8;
using PixelSums = std::array<Floats, kPixels>;

// Adds one row of taps. With their number and the stride known, a pixel is loaded once for all the
// taps that meet it. `read` takes a distance from the first pixel.
template <int taps, int stride, class Read>
HWY_INLINE void AddRow(const WindowAxis& w, const float* weights, const Read& read,
                       PixelSums& sums) {
  if constexpr (taps == 0) {
    for (int64_t tap = 0; tap < w.kernel; ++tap) {
      const Floats weight = hn::Load(F::d, weights + tap * F::kLanes);
      Unrolled<kPixels>([&](int i) OARLOCK_INLINE {
        sums[i] = hn::MulAdd(read(i * w.stride + tap * w.dilation), weight, sums[i]);
      });
    }
  } else {
    std::array<Floats, taps> row;
    Unrolled<taps>([&](int tap)
                       OARLOCK_INLINE { row[tap] = hn::Load(F::d, weights + tap * F::kLanes); });
    Unrolled<(kPixels - 1) * stride + taps>([&](int pixel) OARLOCK_INLINE {
      const Floats x = read(pixel);
      Unrolled<taps>([&](int tap) OARLOCK_INLINE {
        const int start = pixel - tap;
        if (start >= 0 && start % stride == 0 && start / stride < kPixels)
          sums[start / stride] = hn::MulAdd(x, row[tap], sums[start / stride]);
      });
    });
  }
}

template <int taps, int stride>
HWY_INLINE void DepthwiseRun(const DepthwiseRows& task, int64_t row, int64_t pixel) {
  const auto& [h, w, channels] = task.image;
  const auto [first, last] = StepsWithin(h.Source(row, 0), h.dilation, h.kernel, h.input);
  const int64_t left = w.Source(pixel, 0);
  const bool inside = left >= 0 && w.Source(pixel + kPixels - 1, w.kernel - 1) < w.input;
  for (int64_t c = 0; c < channels; c += F::kLanes) {
    // What is new to the run after the next. A part of the channels comes from cache.
    const int64_t next = (pixel + 2 * kPixels) * channels + c * kPixels;
    if (task.y_stride == channels) {
      for (int64_t tap = std::max(first, last - h.stride); tap < last; ++tap)
        Prefetch(
            task.x + ((h.Source(row, tap) - task.first_row) * w.input * channels + next * w.stride),
            kPixels * F::kLanes * w.stride);
      Prefetch(task.y + row * w.output * channels + next, kPixels * F::kLanes);
    } else {
      Unrolled<kPixels>([&](int i) OARLOCK_INLINE {
        Prefetch(task.y + ((row + 1) * w.output + pixel + i) * task.y_stride + c);
      });
    }
    PixelSums sums;
    const Floats bias = Bias(task.tail, c, channels - c);
    Unrolled<kPixels>([&](int i) OARLOCK_INLINE { sums[i] = bias; });
    for (int64_t tap = first; tap < last; ++tap) {
      const int64_t start =
          ((h.Source(row, tap) - task.first_row) * w.input + left) * task.x_stride + c;
      const auto read = [&](int64_t i) OARLOCK_INLINE {
        return F::LoadAny(task.x + (start + i * task.x_stride), channels - c);
      };
      const auto read_or_pad = [&](int64_t i) OARLOCK_INLINE {
        return static_cast<uint64_t>(left + i) < w.input ? read(i) : F::Set(0);
      };
      const float* weights = task.weights + (c * h.kernel + tap * F::kLanes) * w.kernel;
      inside ? AddRow<taps, stride>(w, weights, read, sums)
             : AddRow<taps, stride>(w, weights, read_or_pad, sums);
    }
    const int64_t start = (row * w.output + pixel) * task.y_stride + c;
    Finish(task.tail, task.y, [&](const auto& body) OARLOCK_INLINE {
      Unrolled<kPixels>([&](int i) OARLOCK_INLINE {
        if (pixel + i < w.output) body(sums[i], Place{start + i * task.y_stride, c, channels - c});
      });
    });
  }
}

template <int taps, int stride>
void Depthwise(const DepthwiseRows& shared) {
  const DepthwiseRows task = shared;  // Else each store might change it.
  const WindowAxis& w = task.image.w;
  for (int64_t row = task.begin; row < task.end; ++row) {
    for (int64_t pixel = 0; pixel < w.output; pixel += kPixels) {
      DepthwiseRun<taps, stride>(task, row, pixel);
    }
  }
}

DepthwiseLoop PickDepthwise(const WindowAxis& w) {
  [[maybe_unused]] const auto is = [&](int taps, int stride) {
    return w.kernel == taps && w.stride == stride && w.dilation == 1;
  };
  if constexpr (kHasFma) {
    if (is(3, 1)) return Depthwise<3, 1>;
    if (is(3, 2)) return Depthwise<3, 2>;
    if (is(5, 1)) return Depthwise<5, 1>;
    if (is(5, 2)) return Depthwise<5, 2>;
    if (is(7, 1)) return Depthwise<7, 1>;
    return Depthwise<0, 0>;
  }
  return nullptr;
}

}  // namespace oarlock::internal::native::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::native {

HWY_EXPORT(PickDepthwise);

DepthwiseLoop SimdDepthwise(const WindowAxis& w) { return HWY_DYNAMIC_DISPATCH(PickDepthwise)(w); }

}  // namespace oarlock::internal::native
#endif
