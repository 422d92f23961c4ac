// Depthwise convolution: a vector of channels, for a run of pixels at a time.

#include <algorithm>
#include <array>
#include <utility>

#include "oarlock/kernels/tuned/microkernels.h"
#include "oarlock/platform/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/conv/simd_depthwise.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/gemm/epilogue_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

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

// One vector of channels, for the run that starts at `pixel`.
template <int taps, int stride>
HWY_INLINE void DepthwiseRun(const DepthwiseRows& task, int64_t row, int64_t first, int64_t last,
                             int64_t pixel, int64_t c) {
  const auto& [h, w, channels] = task.image;
  const int64_t left = w.Source(pixel, 0);
  const bool inside = left >= 0 && w.Source(pixel + kPixels - 1, w.kernel - 1) < w.input;
  // Before AVX-512 a masked load is slower, so only the general loop takes part of a vector.
  const int64_t width = taps == 0 || F::kMasks ? channels - c : F::kLanes;
  PixelSums sums;
  const Floats bias = Bias(task.tail, c, width);
  Unrolled<kPixels>([&](int i) OARLOCK_INLINE { sums[i] = bias; });
  const int64_t x_stride = task.x_stride;
  const float* x =
      task.x + (((h.Source(row, first) - task.first_row) * w.input + left) * x_stride + c);
  const float* weights = task.weights + (c * h.kernel + first * F::kLanes) * w.kernel;
  for (int64_t tap = first; tap < last;
       ++tap, x += h.dilation * w.input * x_stride, weights += F::kLanes * w.kernel) {
    // With the taps known, pixels are read in order.
    const float* next = x;
    const auto place = [&](int64_t i) OARLOCK_INLINE {
      return taps == 0 ? x + i * x_stride : std::exchange(next, Opaque(next + x_stride));
    };
    const auto load = [&](const float* at) OARLOCK_INLINE {
      return taps == 0 || F::kMasks ? F::LoadAny(at, width) : hn::LoadU(F::d, at);
    };
    const auto read = [&](int64_t i) OARLOCK_INLINE { return load(place(i)); };
    const auto read_or_pad = [&](int64_t i) OARLOCK_INLINE {
      const float* at = place(i);
      return load(static_cast<uint64_t>(Opaque(left) + i) < w.input ? at : kZeros.data());
    };
    inside ? AddRow<taps, stride>(w, weights, read, sums)
           : AddRow<taps, stride>(w, weights, read_or_pad, sums);
  }
  const int64_t count = w.output - pixel;
  Finish(task.tail, task.y, [&](const auto& body) OARLOCK_INLINE {
    int64_t offset = (row * w.output + Opaque(pixel)) * task.y_stride + c;
    Unrolled<kPixels>([&](int i) OARLOCK_INLINE {
      if (i < count) body(sums[i], Place{offset, c, width});
      offset = Opaque(offset + task.y_stride);
    });
  });
}

template <int taps, int stride>
HWY_NOINLINE void DepthwiseChannels(const DepthwiseRows& shared, int64_t begin, int64_t end) {
  const DepthwiseRows task = shared;  // Else each store might change it.
  const auto& [h, w, channels] = task.image;
  for (int64_t row = task.begin; row < task.end; ++row) {
    const auto [first, last] = StepsWithin(h.Source(row, 0), h.dilation, h.kernel, h.input);
    for (int64_t pixel = 0; pixel < w.output; pixel += kPixels) {
      for (int64_t c = begin; c < end; c += F::kLanes) {
        // What is new to the run after the next. A part of the channels comes from cache.
        const int64_t next = (pixel + 2 * kPixels) * channels + c * kPixels;
        if (task.y_stride == channels) {
          for (int64_t tap = std::max(first, last - h.stride); tap < last; ++tap) {
            Prefetch(task.x + ((h.Source(row, tap) - task.first_row) * w.input * channels +
                               next * w.stride),
                     kPixels * F::kLanes * std::min<int64_t>(w.stride, 2));
          }
          Prefetch(task.y + row * w.output * channels + next, kPixels * F::kLanes);
        } else if (c % kLineFloats == 0) {
          const float* below = task.y + ((row + 1) * w.output + pixel) * task.y_stride + c;
          Unrolled<kPixels>([&](int) OARLOCK_INLINE {
            Prefetch(std::exchange(below, Opaque(below + task.y_stride)));
          });
        }
        DepthwiseRun<taps, stride>(task, row, first, last, pixel, c);
      }
    }
  }
}

template <int taps, int stride>
void Depthwise(const DepthwiseRows& task) {
  const int64_t channels = task.image.channels;
  const int64_t whole = F::kMasks ? channels : channels / F::kLanes * F::kLanes;
  DepthwiseChannels<taps, stride>(task, 0, whole);
  if (whole < channels) DepthwiseChannels<0, 0>(task, whole, channels);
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

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(PickDepthwise);

DepthwiseLoop SimdDepthwise(const WindowAxis& w) { return HWY_DYNAMIC_DISPATCH(PickDepthwise)(w); }

}  // namespace oarlock::internal::kernels::tuned
#endif
