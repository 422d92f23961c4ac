// The transforms of the one-dimensional Winograd method F(4, 4), which makes four outputs from four
// taps. It interpolates at three pairs of opposite points and at infinity. Positions 2i and 2i + 1
// belong to pair i, and position 6 to infinity. A vector holds L channels of one pixel.
//
//   input transform, for each tile and each vector of channels:
//     load 7 pixels that lie `dilation` apart, and store 7 positions
//   output transform, for each tile and each vector of filters:
//     load 7 products, combine them into 4 sums, apply the register epilogue and store

#include <array>

#include "oarlock/kernels/tuned/microkernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/winograd/simd_winograd_1d.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/gemm/epilogue_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

// These are the positive points. The points' arctangents are spread about evenly, which loses least
// to rounding, and their powers are exact in f32.
constexpr std::array<double, 3> kPoints = {0.25, 0.75, 2};
constexpr double Square(int pair) { return kPoints[pair % 3] * kPoints[pair % 3]; }

// Calls `body(tile, pixel)` for each tile, with the pixel of its first output.
template <class Body>
HWY_INLINE void ForEachTile(const LineTiles& t, const Body& body) {
  for (int64_t group = 0; group < t.groups; ++group) {
    for (int64_t i = 0; i < t.dilation; ++i)
      body(group * t.dilation + i, 4 * group * t.dilation + i);
  }
}

void LineInput(const LineTiles& tiles, const float* x, float* transformed) {
  const LineTiles t = tiles;
  ForEachTile(t, [&](int64_t tile, int64_t pixel) OARLOCK_INLINE {
    F::ForEachVector(t.channels, [&](int64_t c, int64_t width) OARLOCK_INLINE {
      std::array<Floats, kLinePositions> d;
      Unrolled<kLinePositions>([&](int i) OARLOCK_INLINE {
        d[i] = F::Load(x + (pixel + i * t.dilation) * t.channels + c, width);
      });
      float* to = transformed + tile * t.tile_stride + c;
      const auto put = [&](int position, Floats value) OARLOCK_INLINE {
        hn::Store(value, F::d, to + position * t.position_stride);
      };
      Unrolled<3>([&](int pair) OARLOCK_INLINE {
        // This applies the coefficients of the polynomial whose roots are the two other pairs.
        const auto others = [&](int i) OARLOCK_INLINE {
          return Axpy(Square(pair + 1) * Square(pair + 2), d[i],
                      Axpy(-Square(pair + 1) - Square(pair + 2), d[i + 2], d[i + 4]));
        };
        const Floats even = others(0);
        const Floats odd = others(1);
        put(2 * pair, Axpy(kPoints[pair], even, odd));
        put(2 * pair + 1, Axpy(-kPoints[pair], even, odd));
        if (pair == 0) put(6, Axpy(-Square(0), even, others(2)));
      });
    });
  });
}

void LineOutput(const LineTiles& tiles, const float* products, int64_t columns, int64_t pixels,
                const RegisterEpilogue& shared_epilogue, float* y) {
  const LineTiles t = tiles;
  const RegisterEpilogue epilogue = shared_epilogue;
  ForEachTile(t, [&](int64_t tile, int64_t pixel) OARLOCK_INLINE {
    F::ForEachVector(columns, [&](int64_t c, int64_t width) OARLOCK_INLINE {
      const auto m = [&](int position) OARLOCK_INLINE {
        return hn::Load(F::d, products + position * t.position_stride + tile * t.tile_stride + c);
      };
      const Floats bias = Bias(epilogue, c, width);
      std::array<Floats, 4> sums = {bias, bias, bias, bias + m(6)};
      Unrolled<3>([&](int pair) OARLOCK_INLINE {
        const Floats sum = m(2 * pair) + m(2 * pair + 1);
        const Floats gap = m(2 * pair) - m(2 * pair + 1);
        sums = {sums[0] + sum, Axpy(kPoints[pair], gap, sums[1]), Axpy(Square(pair), sum, sums[2]),
                Axpy(kPoints[pair] * Square(pair), gap, sums[3])};
      });
      ApplyAndStore(epilogue, y, [&](const auto& body) OARLOCK_INLINE {
        Unrolled<4>([&](int i) OARLOCK_INLINE {
          const int64_t at = pixel + i * t.dilation;
          if (at < pixels) body(sums[i], Slot{at * t.channels + c, c, width});
        });
      });
    });
  });
}

void LineWeights(const float* taps, int64_t count, int64_t stride, float* transformed) {
  for (int64_t at = 0; at < count; at += F::kLanes) {
    const auto g = [&](int i) OARLOCK_INLINE { return hn::LoadU(F::d, taps + i * count + at); };
    Unrolled<6>([&](int position) OARLOCK_INLINE {
      const int pair = position / 2;
      const double point = position % 2 == 0 ? kPoints[pair] : -kPoints[pair];
      // This is the product of the point's differences from the other finite points.
      const double distances =
          2 * point * (Square(pair) - Square(pair + 1)) * (Square(pair) - Square(pair + 2));
      const Floats value = Axpy(point, Axpy(point, Axpy(point, g(3), g(2)), g(1)), g(0));
      hn::Store(value * F::Set(1 / distances), F::d, transformed + position * stride + at);
    });
  }
}

LineLoops PickLine() { return {LineInput, LineOutput, LineWeights}; }

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(PickLine);

LineLoops SimdLine() { return HWY_DYNAMIC_DISPATCH(PickLine)(); }

}  // namespace oarlock::internal::kernels::tuned
#endif
