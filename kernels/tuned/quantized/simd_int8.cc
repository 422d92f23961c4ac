// The int8 microkernel, and the loops that prepare its rows. A register tile is a few rows by two
// strips:
//
//   for each tile of rows:
//     for each quad of the depth:
//       for each row r and strip s:     (unrolled)
//         sums[r][s] += the dot products of a[r][quad] with the quads of strip s
//     for each strip s, and each quad in which it has an excess:
//       the same, with the excess as the weights

#include <algorithm>
#include <array>
#include <utility>

#include "oarlock/kernels/tuned/quantized/loops.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/quantized/simd_int8.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/quantized/integers_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

// Highway has a target with VNNI, but it needs other extensions that Cascade Lake lacks, and all
// the other kernels would be compiled for it too.
HWY_INLINE void AddWithVnni([[maybe_unused]] Ints& sums, [[maybe_unused]] Ints data,
                            [[maybe_unused]] Ints weights) {
#if HWY_TARGET <= HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(data.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(data.raw), "x"(weights.raw));
#endif
}

constexpr int Int8TileRows(bool vnni) { return F::kLanes == 16 ? 8 : vnni ? 6 : 4; }

// The sums of a register tile. Each Add... takes the rows from byte `k` on.
template <int rows, int strips>
struct Int8Tile {
  Ints sums[rows][strips];
  const uint8_t* a[rows];

  // Calls `add(sum, the row's quad, strip)`.
  template <class Add>
  HWY_INLINE void WithQuads(int64_t k, const Add& add) {
    Unrolled<rows>([&](int r) OARLOCK_INLINE {
      const Ints data = BroadcastQuad(a[r] + k);
      Unrolled<strips>([&](int s) OARLOCK_INLINE { add(sums[r][s], data, s); });
    });
  }

  template <bool vnni>
  HWY_INLINE void AddQuad(int64_t k, const int8_t* b) {
    Ints weights[strips];
    Unrolled<strips>([&](int s) OARLOCK_INLINE { weights[s] = LoadQuads(b + s * kVectorBytes); });
    WithQuads(k, [&](Ints& sum, Ints data, int s) OARLOCK_INLINE {
      vnni ? AddWithVnni(sum, data, weights[s])
           : Accumulate(sum, AddPairs(MultiplyPairs(data, weights[s])));
    });
  }

  HWY_INLINE void AddTwoQuads(int64_t k, const int8_t* b) {
    Ints weights[2 * strips];
    Unrolled<2 * strips>([&](int i)
                             OARLOCK_INLINE { weights[i] = LoadQuads(b + i * kVectorBytes); });
    Unrolled<rows>([&](int r) OARLOCK_INLINE {
      Shorts pairs[strips];
      const Ints first = BroadcastQuad(a[r] + k);
      Unrolled<strips>([&](int s) OARLOCK_INLINE { pairs[s] = MultiplyPairs(first, weights[s]); });
      const Ints second = BroadcastQuad(a[r] + k + 4);
      Unrolled<strips>([&](int s) OARLOCK_INLINE {
        Accumulate(pairs[s], MultiplyPairs(second, weights[strips + s]));
        Accumulate(sums[r][s], AddPairs(pairs[s]));
      });
    });
  }

  HWY_INLINE void AddWidened(int64_t k, int64_t to_odd_bytes, const int8_t* b) {
    Unrolled<2>([&](int odd) OARLOCK_INLINE {
      Shorts weights[strips];
      Unrolled<strips>([&](int s) OARLOCK_INLINE {
        const Shorts both = hn::BitCast(kI16, LoadQuads(b + s * kVectorBytes));
        weights[s] = hn::ShiftRight<8>(odd == 1 ? both : hn::ShiftLeft<8>(both));
      });
      WithQuads(k + odd * to_odd_bytes, [&](Ints& sum, Ints data, int s) OARLOCK_INLINE {
        Accumulate(sum, hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, data), weights[s]));
      });
    });
  }

  HWY_INLINE void AddExcess(int s, const Excess& excess) {
    const int8_t* next = excess.weights;
    for (const int64_t quad : excess.quads) {
      const Ints weights = LoadQuads(std::exchange(next, next + kVectorBytes));
      Unrolled<rows>([&](int r) OARLOCK_INLINE {
        Accumulate(sums[r][s], AddPairs(MultiplyPairs(BroadcastQuad(a[r] + 4 * quad), weights)));
      });
    }
  }
};

// Each quad of the depth prefetches at `ahead`, and then advances it by `step` bytes.
template <Int8Method method, int rows, int strips>
HWY_NOINLINE void MultiplyInt8Tiles(const Int8Args& p, int64_t row, int64_t tiles,
                                    const int8_t* ahead, int64_t step) {
  using enum Int8Method;
  constexpr int64_t kQuadBytes = strips * kVectorBytes;
  const int64_t length = 4 * p.quads;
  const int64_t to_odd_bytes = AlignUp(p.rows * length);
  const int64_t sums_stride = p.sums_stride;
  int32_t* const sums = p.sums;
  const auto prefetch = [&]() OARLOCK_INLINE {
    Prefetch(std::exchange(ahead, ahead + step), kQuadBytes);
  };
  for (; tiles > 0; --tiles, row += rows) {
    Int8Tile<rows, strips> tile;
    Unrolled<rows>([&](int r) OARLOCK_INLINE {
      tile.a[r] = Opaque(p.a + (row + r) * length);
      Unrolled<strips>([&](int s) OARLOCK_INLINE { tile.sums[r][s] = hn::Zero(kI32); });
    });
    const int8_t* b = p.panel;
    int64_t k = 0;
    for (; method == kFours && k + 8 <= length; k += 8, b += 2 * kQuadBytes) {
      prefetch();
      prefetch();
      tile.AddTwoQuads(k, b);
    }
    for (; k < length; k += 4, b += kQuadBytes) {
      prefetch();
      if constexpr (method == kWide) tile.AddWidened(k, to_odd_bytes, b);
      if constexpr (method != kWide) tile.template AddQuad<method == kVnni>(k, b);
    }
    Unrolled<strips>([&](int s) OARLOCK_INLINE {
      if constexpr (method == kPairs || method == kFours) tile.AddExcess(s, p.excess[s]);
      Unrolled<rows>([&](int r) OARLOCK_INLINE {
        hn::Store(tile.sums[r][s], kI32, sums + (row + r) * sums_stride + s * F::kLanes);
      });
    });
  }
}

template <Int8Method method, int strips>
void MultiplyInt8Panel(const Int8Args& p) {
  constexpr int kRows = Int8TileRows(method == Int8Method::kVnni);
  static constexpr auto kLoops = []<int... i>(std::integer_sequence<int, i...>) {
    return std::array{&MultiplyInt8Tiles<method, i + 1, strips>...};
  }(std::make_integer_sequence<int, kRows>());

  // A single tile streams the weights, and prefetches a little ahead. Several share out the next
  // panel.
  constexpr int64_t kStreamAhead = 2048;
  const int64_t tiles = CeilDiv(p.rows, kRows);
  const int64_t step = p.prefetch ? CeilDiv(strips * kVectorBytes, tiles) : 0;
  const int8_t* ahead = p.panel;
  if (p.prefetch) ahead += tiles == 1 ? kStreamAhead : p.quads * strips * kVectorBytes;
  const int64_t whole = p.rows / kRows;
  if (whole > 0) kLoops[kRows - 1](p, 0, whole, ahead, step);
  if (whole < tiles)
    kLoops[p.rows % kRows - 1](p, whole * kRows, 1, ahead + whole * p.quads * step, step);
}

template <Int8Method method>
void MultiplyInt8By(const Int8Args& p) {
  p.strips == 2 ? MultiplyInt8Panel<method, 2>(p) : MultiplyInt8Panel<method, 1>(p);
}

void MultiplyInt8(const Int8Args& p) {
  using enum Int8Method;
  if constexpr (HWY_TARGET <= HWY_AVX2) {
    if (p.method == kVnni) return MultiplyInt8By<kVnni>(p);
  }
  if (p.method == kPairs) return MultiplyInt8By<kPairs>(p);
  p.method == kFours ? MultiplyInt8By<kFours>(p) : MultiplyInt8By<kWide>(p);
}

void SplitBytes(uint8_t* x, int64_t count) {
  const hn::RebindToUnsigned<decltype(kI16)> shorts;
  auto* even = reinterpret_cast<uint16_t*>(x);
  auto* odd = reinterpret_cast<uint16_t*>(x + AlignUp(count));
  for (int64_t i = 0; i < count / 2; i += 2 * F::kLanes) {
    const auto both = hn::Load(shorts, even + i);
    hn::Store(hn::And(both, hn::Set(shorts, 0xFF)), shorts, even + i);
    hn::Store(hn::ShiftRight<8>(both), shorts, odd + i);
  }
}

// A shuffle looks up 16 entries, and gives 0 for a negative index. So each half of the table is
// taken in eight parts, each of which holds its difference from the one before.
void LookUp(const uint8_t* table, const uint8_t* x, int64_t count, uint8_t* y) {
  HWY_ALIGN std::array<int8_t, 256> parts;
  for (int i = 0; i < 256; ++i)
    parts[i] = static_cast<int8_t>(table[i] ^ (i % 128 < 16 ? 0 : table[i - 16]));
  int64_t i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes) {
    auto result = hn::Zero(kI8);
    Unrolled<2>([&](int half) OARLOCK_INLINE {
      auto index =
          hn::Xor(hn::BitCast(kI8, hn::LoadU(kU8, x + i)), hn::Set(kI8, half == 0 ? 0 : -128));
      Unrolled<8>([&](int part) OARLOCK_INLINE {
#if HWY_TARGET <= HWY_SSE4
        const auto low = index;
#else  // Only x86's shuffle ignores the bits between the sign and the low four.
        const auto low = hn::And(index, hn::Set(kI8, -113));
#endif
        result = hn::Xor(result, hn::TableLookupBytesOr0(
                                     hn::LoadDup128(kI8, &parts[128 * half + 16 * part]), low));
        index = hn::SaturatedSub(index, hn::Set(kI8, 16));
      });
    });
    hn::StoreU(hn::BitCast(kU8, result), kU8, y + i);
  }
  for (; i < count; ++i) y[i] = table[x[i]];
}

void CopyWindows(const WindowCopy& p) {
  const auto flip = hn::Set(kU8, p.flip);
  const std::span<const ByteRun> runs = p.runs;
  const int64_t size = p.end - p.x;
  const uint8_t* const x = p.x;
  uint8_t* row = p.rows;
  for (int64_t left = p.windows, start = p.start; left > 0;
       --left, start += p.step, row += p.row_stride) {
    uint8_t* to = row;
    for (const auto [offset, count] : runs) {
      for (int64_t i = 0, at = start + offset; i < count; i += kVectorBytes, at += kVectorBytes) {
        const auto bytes = HWY_LIKELY(at + kVectorBytes <= size)
                               ? hn::LoadU(kU8, x + at)
                               : hn::LoadN(kU8, x + at, size - at);
        hn::StoreU(hn::Xor(bytes, flip), kU8, to + i);
      }
      to += count;
    }
  }
}

// It may read up to a vector past the bytes.
int32_t SumBytes(const uint8_t* x, int64_t count) {
  const hn::Repartition<uint64_t, F::D> words;
  auto sums = hn::Zero(words);
  for (int64_t i = 0; i < count; i += kVectorBytes) {
    const auto valid = hn::FirstN(kU8, std::min(count - i, kVectorBytes));
    sums = hn::Add(sums, hn::SumsOf8(hn::IfThenElseZero(valid, hn::LoadU(kU8, x + i))));
  }
  return static_cast<int32_t>(hn::ReduceSum(words, sums));
}

void CentreBytes(const uint8_t* x, int64_t x_stride, int64_t rows, int64_t count, uint8_t flip,
                 float zero, float* y, int64_t y_stride) {
  for (; rows > 0; --rows, x += x_stride, y += y_stride) {
    F::ForEachVector(count, [&](int64_t i, int64_t width) OARLOCK_INLINE {
      hn::Store(hn::Sub(LoadBytes(x + i, width, flip), hn::Set(F::d, zero)), F::d, y + i);
    });
  }
}

Int8Loops PickInt8() {
  const bool vnni = HWY_TARGET <= HWY_AVX2 && HasVnni(8 * kVectorBytes);
  return {MultiplyInt8, CopyWindows, SplitBytes,         SumBytes, CentreBytes,
          LookUp,       F::kLanes,   Int8TileRows(vnni), vnni};
}

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(PickInt8);
Int8Loops SimdInt8() { return HWY_DYNAMIC_DISPATCH(PickInt8)(); }

}  // namespace oarlock::internal::kernels::tuned
#endif
