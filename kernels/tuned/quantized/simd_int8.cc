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
template <bool vnni>
HWY_INLINE void AddQuadProducts(Ints& sums, Ints data, Ints weights) {
#if HWY_TARGET <= HWY_AVX3
  if constexpr (vnni) asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(data.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
  if constexpr (vnni)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(data.raw), "x"(weights.raw));
#endif
  if constexpr (!vnni) {
    sums = hn::Add(sums, AddPairs(MultiplyPairs(data, weights)));
    KeepInRegister(sums);
  }
}

constexpr int Int8TileRows(bool vnni) { return F::kLanes == 16 ? 8 : vnni ? 6 : 4; }

// Each step of the depth prefetches at `ahead`, and then advances it by `step` bytes.
template <bool vnni, int rows, int strips>
HWY_NOINLINE void MultiplyInt8Tiles(const Int8Args& p, int64_t row, int64_t tiles,
                                    const int8_t* ahead, int64_t step) {
  const int64_t length = 4 * p.quads;
  for (; tiles > 0; --tiles, row += rows) {
    Ints sums[rows][strips];
    const uint8_t* a[rows];
    Unrolled<rows>([&](int r) OARLOCK_INLINE {
      a[r] = Opaque(p.a + (row + r) * length);
      Unrolled<strips>([&](int s) OARLOCK_INLINE { sums[r][s] = hn::Zero(kI32); });
    });
    const int8_t* b = p.panel;
    for (int64_t k = 0; k < length; k += 4, b += strips * kVectorBytes, ahead += step) {
      Prefetch(ahead, rows == 1 ? strips * kVectorBytes : 1);
      Ints weights[strips];
      Unrolled<strips>([&](int s) OARLOCK_INLINE { weights[s] = LoadQuads(b + s * kVectorBytes); });
      Unrolled<rows>([&](int r) OARLOCK_INLINE {
        const Ints data = BroadcastQuad(a[r] + k);
        Unrolled<strips>(
            [&](int s) OARLOCK_INLINE { AddQuadProducts<vnni>(sums[r][s], data, weights[s]); });
      });
    }
    Unrolled<strips>([&](int s) OARLOCK_INLINE {
      if constexpr (!vnni) {
        const int8_t* excess = p.excess[s].weights;
        for (const int64_t quad : p.excess[s].quads) {
          const Ints weights = LoadQuads(std::exchange(excess, excess + kVectorBytes));
          Unrolled<rows>([&](int r) OARLOCK_INLINE {
            AddQuadProducts<vnni>(sums[r][s], BroadcastQuad(a[r] + 4 * quad), weights);
          });
        }
      }
      Unrolled<rows>([&](int r) OARLOCK_INLINE {
        hn::Store(sums[r][s], kI32, p.sums + (row + r) * p.sums_stride + s * F::kLanes);
      });
    });
  }
}

template <bool vnni, int strips>
void MultiplyInt8Panel(const Int8Args& p) {
  constexpr int kRows = Int8TileRows(vnni);
  static constexpr auto kLoops = []<int... i>(std::integer_sequence<int, i...>) {
    return std::array{&MultiplyInt8Tiles<vnni, i + 1, strips>...};
  }(std::make_integer_sequence<int, kRows>());

  // A single tile streams the weights, and prefetches a little ahead. Several share out the next
  // panel.
  constexpr int64_t kStreamAhead = 2048;
  const int64_t tiles = CeilDiv(p.rows, kRows);
  const int64_t step = p.prefetch ? CeilDiv(strips * kVectorBytes, tiles) : 0;
  const int8_t* ahead = p.panel;
  if (p.prefetch) ahead += tiles == 1 ? kStreamAhead : p.quads * strips * kVectorBytes;
  const int64_t whole = p.rows / kRows;
  kLoops[kRows - 1](p, 0, whole, ahead, step);
  if (whole < tiles)
    kLoops[p.rows % kRows - 1](p, whole * kRows, 1, ahead + whole * p.quads * step, step);
}

template <bool vnni>
void MultiplyInt8(const Int8Args& p) {
  p.strips == 2 ? MultiplyInt8Panel<vnni, 2>(p) : MultiplyInt8Panel<vnni, 1>(p);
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
  constexpr bool kMayHaveVnni = HWY_TARGET <= HWY_AVX2;
  const bool vnni = kMayHaveVnni && HasVnni(8 * kVectorBytes);
  return {vnni ? MultiplyInt8<kMayHaveVnni> : MultiplyInt8<false>,
          CopyWindows,
          SumBytes,
          CentreBytes,
          F::kLanes,
          Int8TileRows(vnni),
          vnni};
}

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(PickInt8);
Int8Loops SimdInt8() { return HWY_DYNAMIC_DISPATCH(PickInt8)(); }

}  // namespace oarlock::internal::kernels::tuned
#endif
