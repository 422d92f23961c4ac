// The depthwise microkernel. Its register tile is one vector of channels for 8 adjacent pixels of
// an output row:
//
//           pixel 0   pixel 1         pixel 7
//         +---------+---------+-----+---------+
//   sums  | L lanes | L lanes | ... | L lanes |
//         +---------+---------+-----+---------+
//
//   for each output row:
//     for each run of 8 pixels:
//       for each vector of channels:
//         sums = bias
//         for each row of taps that is not in the padding:
//           for each tap of the row, and each of the 8 pixels:     (unrolled)
//             sums[pixel] += x[pixel * stride + tap * dilation] * weights[tap]
//         apply the register epilogue and store
//
// The template parameters `taps` and `stride` describe the window's width. Both are 0 in the
// general version, which reads them at run time.

#include <algorithm>
#include <array>
#include <utility>

#include "oarlock/kernels/tuned/microkernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/conv/simd_depthwise.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/gemm/epilogue_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

constexpr int kPixels = 8;

using PixelSums = std::array<Floats, kPixels>;

// Adds one row of taps to the sums. If the taps and the stride are compile-time constants, each
// input pixel is loaded once for all the taps that use it. `read(i)` loads the pixel that lies i
// pixels after the start of the first window.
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

// Computes the register tile that starts at `pixel` and channel `c`, from the rows of taps [first,
// last).
template <int taps, int stride>
HWY_INLINE void DepthwiseRun(const DepthwiseRows& task, int64_t row, int64_t first, int64_t last,
                             int64_t pixel, int64_t c) {
  const auto& [h, w, channels] = task.image;
  const int64_t left = w.Source(pixel, 0);
  const bool inside = left >= 0 && w.Source(pixel + kPixels - 1, w.kernel - 1) < w.input;
  // Without AVX-512 a masked load is slower than a whole one, so only the general version handles a
  // partial vector there.
  const int64_t width = taps == 0 || F::kMasks ? channels - c : F::kLanes;
  PixelSums sums;
  const Floats bias = Bias(task.epilogue, c, width);
  Unrolled<kPixels>([&](int i) OARLOCK_INLINE { sums[i] = bias; });
  const int64_t x_stride = task.x_stride;
  const float* x =
      task.x + (((h.Source(row, first) - task.first_row) * w.input + left) * x_stride + c);
  const float* weights = task.weights + (c * h.kernel + first * F::kLanes) * w.kernel;
  for (int64_t tap = first; tap < last;
       ++tap, x += h.dilation * w.input * x_stride, weights += F::kLanes * w.kernel) {
    // The specialised versions read the pixels in order, so they just advance a pointer.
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
  ApplyAndStore(task.epilogue, task.y, [&](const auto& body) OARLOCK_INLINE {
    int64_t offset = (row * w.output + Opaque(pixel)) * task.y_stride + c;
    Unrolled<kPixels>([&](int i) OARLOCK_INLINE {
      if (i < count) body(sums[i], Slot{offset, c, width});
      offset = Opaque(offset + task.y_stride);
    });
  });
}

// Runs the loop nest for the channels [begin, end).
template <int taps, int stride>
HWY_NOINLINE void DepthwiseChannels(const DepthwiseRows& shared, int64_t begin, int64_t end) {
  // The compiler must assume that any store changes `shared`, but can keep a copy in registers.
  const DepthwiseRows task = shared;
  const auto& [h, w, channels] = task.image;
  for (int64_t row = task.begin; row < task.end; ++row) {
    const auto [first, last] = StepsWithin(h.Source(row, 0), h.dilation, h.kernel, h.input);
    for (int64_t pixel = 0; pixel < w.output; pixel += kPixels) {
      for (int64_t c = begin; c < end; c += F::kLanes) {
        // Prefetch the input and the output that the run after the next touches for the first time.
        // If this call has only some of the channels, as in a fused block, its input is already in
        // cache, and only the output row below is prefetched.
        const int64_t next = (pixel + 2 * kPixels) * channels + c * kPixels;
        if (task.y_stride == channels) {
          for (int64_t tap = std::max(first, last - h.stride); tap < last; ++tap) {
            Prefetch(
                task.x + ((h.Source(row, tap) - task.first_row) * w.input * task.x_stride +
                          (next + (pixel + 2 * kPixels) * (task.x_stride - channels)) * w.stride),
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
    if (is(7, 2)) return Depthwise<7, 2>;
    if (is(9, 1)) return Depthwise<9, 1>;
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
