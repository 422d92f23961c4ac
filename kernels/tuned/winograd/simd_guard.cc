// The microkernel of the Winograd guard, which finds the largest scaled magnitude among each
// pixel's channels. Magnitudes are compared as integers, which puts a NaN above infinity. The
// register tile is one vector of running maxima for each of L pixels, where L is the vector width.
//
//   for each L pixels:
//     for each vector of channels, and each pixel i:     (unrolled over i)
//       largest[i] = max(largest[i], |x[i, channels] * gains[channels]|)
//     reduce the L vectors to one vector of L sizes, and merge it into `sizes`

#include "oarlock/kernels/tuned/microkernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/winograd/simd_guard.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/gemm/epilogue_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

constexpr hn::ScalableTag<int32_t> kBits;
using Bits = hn::Vec<decltype(kBits)>;

// Lane i of the result is the largest lane of vector i. Each round folds pairs of vectors into one,
// which is far cheaper than reducing every vector alone.
template <int count>
HWY_INLINE Bits LargestOfEach(const std::array<Bits, count>& vectors) {
  if constexpr (count == 1) {
    return vectors[0];
  } else {
    std::array<Bits, count / 2> folded;
    Unrolled<count / 2>([&](int i) OARLOCK_INLINE {
      const Bits low = vectors[2 * i];
      const Bits high = vectors[2 * i + 1];
      folded[i] = hn::Max(hn::ConcatEven(kBits, high, low), hn::ConcatOdd(kBits, high, low));
    });
    return LargestOfEach<count / 2>(folded);
  }
}

void PixelSizes(const float* x, int64_t stride, const float* gains, int64_t channels,
                int64_t pixels, float* sizes) {
  constexpr int kLanes = F::kLanes;
  F::ForEachVector(pixels, [&](int64_t first, int64_t count) OARLOCK_INLINE {
    std::array<Bits, kLanes> largest;
    Unrolled<kLanes>([&](int i) OARLOCK_INLINE { largest[i] = hn::Zero(kBits); });
    F::ForEachVector(channels, [&](int64_t c, int64_t width) OARLOCK_INLINE {
      const Floats gain = F::Load(gains + c, width);
      Unrolled<kLanes>([&](int i) OARLOCK_INLINE {
        const float* pixel = x + (first + std::min<int64_t>(i, count - 1)) * stride;
        largest[i] =
            hn::Max(largest[i], hn::BitCast(kBits, hn::Abs(F::Load(pixel + c, width) * gain)));
      });
    });
    const Bits before = hn::BitCast(kBits, F::Load(sizes + first, count));
    F::Store(hn::BitCast(F::d, hn::Max(before, LargestOfEach<kLanes>(largest))), sizes + first,
             count);
  });
}

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(PixelSizes);
PixelSizeLoop SimdPixelSizes() { return HWY_DYNAMIC_POINTER(PixelSizes); }

}  // namespace oarlock::internal::kernels::tuned
#endif
