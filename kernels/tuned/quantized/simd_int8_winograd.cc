// The transforms and the product of the integer F(4x4, 3x3). integer_winograd.cc explains it.

#include <array>
#include <utility>

#include "oarlock/kernels/tuned/quantized/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/quantized/simd_int8_winograd.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/quantized/integers_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

constexpr int64_t kShortLanes = 2 * F::kLanes;
constexpr hn::Rebind<int8_t, decltype(kI16)> kHalfOfBytes;

template <int shift, class V>
HWY_INLINE V Doubled(V x) {
  return shift == 1 ? hn::Add(x, x) : hn::ShiftLeft<shift>(x);
}

// Multiplies by Bᵀ. `load(i)` gives value i of 6, and `store(i, value)` takes result i.
template <class Load, class Store>
HWY_INLINE void TransformData(const Load& load, const Store& store) {
  const Shorts d[] = {load(0), load(1), load(2), load(3), load(4), load(5)};
  const Shorts even = hn::Sub(d[4], d[2]);
  const Shorts odd = hn::Sub(d[3], d[1]);
  const Shorts even4 = hn::Sub(d[4], Doubled<2>(d[2]));
  const Shorts odd4 = hn::Sub(d[3], Doubled<2>(d[1]));
  store(0, hn::Add(Doubled<2>(hn::Sub(d[0], d[2])), even));
  store(1, hn::Add(even4, odd4));
  store(2, hn::Sub(even4, odd4));
  store(3, hn::Add(even, Doubled<1>(odd)));
  store(4, hn::Sub(even, Doubled<1>(odd)));
  store(5, hn::Sub(hn::Sub(d[5], d[3]), Doubled<2>(odd)));
}

void TransformInt8Tile(const uint8_t* const* pixels, int64_t channels, uint8_t flip,
                       int16_t* transformed, int64_t position_stride) {
  const auto to_signed = hn::Set(kHalfOfBytes, static_cast<int8_t>(flip ^ 0x80));
  for (int64_t c = 0; c < channels; c += kShortLanes) {
    Shorts half[6][6];
    for (int column = 0; column < 6; ++column) {
      TransformData(
          [&](int row) OARLOCK_INLINE {
            const auto* from = reinterpret_cast<const int8_t*>(pixels[6 * row + column]) + c;
            return hn::PromoteTo(kI16, hn::Xor(hn::LoadU(kHalfOfBytes, from), to_signed));
          },
          [&](int row, Shorts value) OARLOCK_INLINE { half[row][column] = value; });
    }
    for (int row = 0; row < 6; ++row) {
      int16_t* to = transformed + 6 * row * position_stride + c;
      TransformData([&](int column) OARLOCK_INLINE { return half[row][column]; },
                    [&](int column, Shorts value)
                        OARLOCK_INLINE { hn::Store(value, kI16, to + column * position_stride); });
    }
  }
}

// Returns row `i` of G without its fractions, times three taps. That is their polynomial at 0, 1,
// -1, 2, -2 or infinity.
template <class Load>
HWY_INLINE Shorts Evaluated(int i, const Load& tap) {
  if (i == 0 || i == 5) return tap(i == 0 ? 0 : 2);
  const Shorts even = hn::Add(tap(0), i < 3 ? tap(2) : Doubled<2>(tap(2)));
  const Shorts odd = i < 3 ? tap(1) : Doubled<1>(tap(1));
  return i % 2 == 1 ? hn::Add(even, odd) : hn::Sub(even, odd);
}

template <int row>
void TransformWeightRow(const int8_t* taps, int64_t pairs, int16_t* transformed) {
  const int64_t position_stride = (2 * pairs + 2) * kShortLanes;
  for (int64_t i = 0; i < 2 * pairs; ++i, taps += 9 * kShortLanes, transformed += kShortLanes) {
    // Each of the six rows prefetches its share of the next panel.
    Prefetch(taps + (2 * pairs * 9 + row * 9 / 6) * kShortLanes);
    Shorts columns[3];
    Unrolled<3>([&](int column) OARLOCK_INLINE {
      columns[column] = Evaluated(row, [&](int r) OARLOCK_INLINE {
        return hn::PromoteTo(kI16, hn::Load(kHalfOfBytes, taps + (3 * r + column) * kShortLanes));
      });
    });
    Unrolled<6>([&](int position) OARLOCK_INLINE {
      hn::Store(Evaluated(position, [&](int column) OARLOCK_INLINE { return columns[column]; }),
                kI16, transformed + position * position_stride);
    });
  }
}

void TransformInt8Weights(const int8_t* panel, int64_t pairs, int row, int16_t* transformed) {
  static constexpr std::array kRows = {TransformWeightRow<0>, TransformWeightRow<1>,
                                       TransformWeightRow<2>, TransformWeightRow<3>,
                                       TransformWeightRow<4>, TransformWeightRow<5>};
  kRows[row](panel, pairs, transformed);
}

template <int rows>
HWY_NOINLINE void MultiplyShortTile(const int16_t* tiles, int64_t tile_stride,
                                    const int16_t* weights, int64_t pairs, int32_t* products) {
  Ints sums[rows][2];
  const int16_t* a[rows];
  Unrolled<rows>([&](int r) OARLOCK_INLINE {
    a[r] = Opaque(tiles + r * tile_stride);
    sums[r][0] = sums[r][1] = hn::Zero(kI32);
  });
  for (int64_t k = 0; k < 2 * pairs; k += 2, weights += 2 * kShortLanes) {
    const Shorts w[] = {hn::Load(kI16, weights), hn::Load(kI16, weights + kShortLanes)};
    Unrolled<rows>([&](int r) OARLOCK_INLINE {
      const Shorts data = hn::BitCast(kI16, BroadcastQuad(a[r] + k));
      Unrolled<2>([&](int s) OARLOCK_INLINE {
        Accumulate(sums[r][s], hn::WidenMulPairwiseAdd(kI32, data, w[s]));
      });
    });
  }
  Unrolled<2 * rows>(
      [&](int i) OARLOCK_INLINE { hn::Store(sums[i / 2][i % 2], kI32, products + i * F::kLanes); });
}

void MultiplyShorts(const int16_t* tiles, int64_t count, int64_t tile_stride,
                    const int16_t* weights, int64_t pairs, int32_t* products) {
  static constexpr std::array kTiles = {MultiplyShortTile<1>, MultiplyShortTile<2>,
                                        MultiplyShortTile<3>, MultiplyShortTile<4>,
                                        MultiplyShortTile<5>};
  while (count > 0) {
    // The last rows are spread evenly, because a tile of few runs far below the peak.
    const int64_t rows = count > 9 ? 5 : count > 5 ? (count + 1) / 2 : count;
    kTiles[rows - 1](tiles, tile_stride, weights, pairs, products);
    count -= rows;
    tiles += rows * tile_stride;
    products += rows * 2 * F::kLanes;
  }
}

// Multiplies by Aᵀ, and by 24 times the fractions that G lacks: 6, -4, -4, 1, 1 and 24.
template <class Load, class Store>
HWY_INLINE void TransformProducts(const Load& load, const Store& store) {
  const auto times3 = [](Ints x) OARLOCK_INLINE { return hn::Add(x, Doubled<1>(x)); };
  const Ints sum1 = hn::Add(load(1), load(2));
  const Ints difference1 = Doubled<2>(hn::Sub(load(2), load(1)));
  const Ints sum2 = hn::Add(load(3), load(4));
  const Ints difference2 = hn::Sub(load(3), load(4));
  store(0, hn::Add(Doubled<1>(hn::Sub(times3(load(0)), Doubled<1>(sum1))), sum2));
  store(1, hn::Add(difference1, Doubled<1>(difference2)));
  store(2, Doubled<2>(hn::Sub(sum2, sum1)));
  store(3, hn::Add(difference1, Doubled<3>(hn::Add(difference2, times3(load(5))))));
}

void TransformInt8Products(const int32_t* products, int64_t position_stride, int32_t* sums) {
  const Ints ninth = hn::Set(kI32, 0x38E38E39);  // Nine times this is 1, modulo 2^32.
  for (int64_t at = 0; at < kShortLanes; at += F::kLanes) {
    Ints half[4][6];
    for (int column = 0; column < 6; ++column) {
      TransformProducts(
          [&](int row) OARLOCK_INLINE {
            return hn::Load(kI32, products + (6 * row + column) * position_stride + at);
          },
          [&](int row, Ints value) OARLOCK_INLINE { half[row][column] = value; });
    }
    for (int row = 0; row < 4; ++row) {
      TransformProducts([&](int column) OARLOCK_INLINE { return half[row][column]; },
                        [&](int column, Ints value) OARLOCK_INLINE {
                          hn::Store(hn::ShiftRight<6>(hn::Mul(value, ninth)), kI32,
                                    sums + (4 * row + column) * kShortLanes + at);
                        });
    }
  }
}

Int8WinogradLoops PickInt8Winograd() {
  return {TransformInt8Tile, TransformInt8Weights, MultiplyShorts, TransformInt8Products};
}

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(PickInt8Winograd);
Int8WinogradLoops SimdInt8Winograd() { return HWY_DYNAMIC_DISPATCH(PickInt8Winograd)(); }

}  // namespace oarlock::internal::kernels::tuned
#endif
