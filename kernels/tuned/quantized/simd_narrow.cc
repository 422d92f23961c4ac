// The microkernels for weights of 4 or 8 bits with a scale for each block. A value minus its zero
// point is exact in f32, so a block's products are summed first and scaled once.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "oarlock/kernels/tuned/quantized/loops.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/quantized/simd_narrow.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/quantized/integers_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

// The hardware prefetcher stops at the end of each page, so the loops ask for this many bytes
// ahead.
constexpr int64_t kNarrowAhead = 2048;
constexpr int64_t kPanelLanes = 2 * F::kLanes;

// `at` counts the panel's scales.
HWY_INLINE Floats ZeroPointsAt(const NarrowPanel& p, int64_t at) {
  if (p.byte_zeros != nullptr) return LoadBytes(p.byte_zeros + at, F::kLanes, 0);
  return p.float_zeros ? hn::Load(F::d, p.float_zeros + at) : hn::Set(F::d, p.zero);
}

// Calls `body(i, value - zero point)` for each value of a vector of words. A value is masked where
// it lies, which saves a shift, and the subtraction also divides by its place.
template <int bits, class Body>
HWY_INLINE void ForEachValue(Ints words, Floats zeros, const Body& body) {
  constexpr int kInHalf = 16 / bits;
  const Ints upper = hn::ShiftRight<16>(words);
  Unrolled<2 * kInHalf>([&](int i) OARLOCK_INLINE {
    const int shift = i % kInHalf * bits;
    const Ints masked =
        hn::And(i < kInHalf ? words : upper, hn::Set(kI32, ((1 << bits) - 1) << shift));
    const Floats placed = hn::ConvertTo(F::d, masked);
    body(i, hn::MulSub(placed, F::Set(1.0 / (1 << shift)), zeros));
  });
}

template <int bits>
void MultiplyNarrowRow(const float* x, const NarrowPanel& p, const RegisterEpilogue& epilogue,
                       float* y) {
  constexpr int kInWord = 32 / bits;
  Floats totals[2] = {F::Set(0), F::Set(0)};
  for (int64_t begin = 0, at = 0; begin < p.depth; begin += p.block_size, at += kPanelLanes) {
    const int64_t end = std::min(p.depth, begin + p.block_size);
    Prefetch(p.scales + at + kNarrowAhead / 8, kPanelLanes);
    Unrolled<2>([&](int s) OARLOCK_INLINE {
      const Floats zeros = ZeroPointsAt(p, at + s * F::kLanes);
      const std::byte* words = p.words + (begin / kInWord * 2 + s) * kVectorBytes;
      std::array<Floats, 4> sums = {F::Set(0), F::Set(0), F::Set(0), F::Set(0)};
      for (int64_t k = begin; k < end; k += kInWord, words += 2 * kVectorBytes) {
        if (s == 0 || kVectorBytes == 64) Prefetch(words + kNarrowAhead);
        ForEachValue<bits>(LoadQuads(words), zeros, [&](int i, Floats weight) OARLOCK_INLINE {
          sums[i % 4] = hn::MulAdd(weight, hn::Set(F::d, x[k + i]), sums[i % 4]);
        });
      }
      const Floats sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
      totals[s] = hn::MulAdd(sum, hn::Load(F::d, p.scales + at + s * F::kLanes), totals[s]);
    });
  }
  for (int64_t s = 0, column = 0; column < p.columns; ++s, column += F::kLanes) {
    Floats total = hn::Add(totals[s], Bias(epilogue, column, p.columns - column));
    ApplyAndStore(epilogue, y, [&](const auto& body) OARLOCK_INLINE {
      body(total, Slot{column, column, p.columns - column});
    });
  }
}

template <int bits>
void WidenNarrow(const NarrowPanel& p, int64_t begin, int64_t end, float* widened) {
  constexpr int kInWord = 32 / bits;
  const int64_t strips = CeilDiv(p.columns, F::kLanes);
  const int64_t width = strips * F::kLanes;
  for (int64_t first = begin, block = begin / p.block_size; first < end; ++block) {
    const int64_t last = std::min(end, (block + 1) * p.block_size);
    for (int64_t s = 0; s < strips; ++s) {
      const int64_t at = block * kPanelLanes + s * F::kLanes;
      const Floats zeros = ZeroPointsAt(p, at);
      const Floats scales = hn::Load(F::d, p.scales + at);
      for (int64_t k = first; k < last; k += kInWord) {
        float* to = widened + (k - begin) * width + s * F::kLanes;
        ForEachValue<bits>(LoadQuads(p.words + (k / kInWord * 2 + s) * kVectorBytes), zeros,
                           [&](int i, Floats weight) OARLOCK_INLINE {
                             hn::Store(hn::Mul(weight, scales), F::d, to + i * width);
                           });
      }
    }
    first = last;
  }
}

void RoundRow(const float* x, int64_t block_size, const RoundedRows& out) {
  const hn::Rebind<int8_t, F::D> narrow;
  float* terms = out.terms;
  for (int64_t begin = 0; begin < out.depth; begin += block_size) {
    const int64_t end = std::min(out.depth, begin + block_size);
    // The bits of a magnitude order as it does, with NaN on top.
    Ints largest = hn::Zero(kI32);
    for (int64_t k = begin; k < end; k += F::kLanes)
      largest = hn::Max(largest, hn::BitCast(kI32, hn::Abs(hn::LoadU(F::d, x + k))));
    float scale = hn::GetLane(hn::BitCast(F::d, hn::MaxOfLanes(kI32, largest))) / 127;
    if (!std::isfinite(scale)) scale = NAN;
    const Floats divisor = hn::Set(F::d, scale == 0 ? 1 : scale);
    for (int64_t step = begin; step < end; step += out.step) {
      Ints sums = hn::Zero(kI32);
      for (int64_t k = step; k < step + out.step; k += F::kLanes) {
        const Floats steps = hn::Div(hn::LoadU(F::d, x + k), divisor);
        const Ints whole = hn::NearestInt(hn::Min(hn::Max(steps, F::Set(-127)), F::Set(127)));
        sums = hn::Add(sums, whole);
        hn::StoreU(hn::DemoteTo(narrow, whole), narrow, out.values + k);
      }
      *terms++ = scale;
      *terms++ = static_cast<float>(hn::ReduceSum(kI32, sums));
    }
  }
  const hn::FixedTag<int8_t, 16> sixteen;
  const auto evens_first =
      hn::Dup128VecFromValues(sixteen, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
  for (int8_t* at = out.values; at < out.values + out.depth; at += 16)
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(sixteen, at), evens_first), sixteen, at);
}

// A step has at most 32 products of up to 15 * 127. They are summed in two lanes of 16 bits, which
// that does not fill.
template <int rows>
HWY_NOINLINE void MultiplyRoundedTile(const RoundedRows& a, const NarrowPanel& p, bool prefetch,
                                      float* totals) {
  const Ints low_halves = hn::Set(kI32, 0x0F0F0F0F);
  const int64_t depth = a.depth;
  const int64_t row_terms = depth / a.step * 2;
  const std::byte* words = p.words;
  const float* terms = a.terms;
  const int64_t ahead = prefetch ? kNarrowAhead : 0;
  for (int64_t k = 0, at = 0, block_end = p.block_size; k < depth; terms += 2) {
    Shorts sums[rows][2];
    Unrolled<rows>([&](int r) OARLOCK_INLINE { sums[r][0] = sums[r][1] = hn::Zero(kI16); });
    for (const int64_t end = k + a.step; k < end; k += 8, words += 2 * kVectorBytes) {
      Prefetch(words + ahead, 2 * kVectorBytes);
      Unrolled<2>([&](int half) OARLOCK_INLINE {
        Ints weights[2];
        Unrolled<2>([&](int s) OARLOCK_INLINE {
          const Ints both = LoadQuads(words + s * kVectorBytes);
          weights[s] = hn::And(half == 0 ? both : hn::ShiftRight<4>(both), low_halves);
        });
        Unrolled<rows>([&](int r) OARLOCK_INLINE {
          const Ints data = BroadcastQuad(a.values + r * depth + k + 4 * half);
          Unrolled<2>([&](int s) OARLOCK_INLINE {
            Accumulate(sums[r][s], MultiplyPairs(weights[s], data));
          });
        });
      });
    }
    Prefetch(p.scales + at + ahead / 8, kPanelLanes);
    Unrolled<2>([&](int s) OARLOCK_INLINE {
      const Floats zeros = ZeroPointsAt(p, at + s * F::kLanes);
      const Floats scales = hn::Load(F::d, p.scales + at + s * F::kLanes);
      Unrolled<rows>([&](int r) OARLOCK_INLINE {
        const Floats sum = hn::NegMulAdd(zeros, hn::Set(F::d, terms[r * row_terms + 1]),
                                         hn::ConvertTo(F::d, AddPairs(sums[r][s])));
        float* total = totals + (2 * r + s) * F::kLanes;
        const Floats row_scale = hn::Set(F::d, terms[r * row_terms]);
        hn::Store(hn::MulAdd(hn::Mul(sum, scales), row_scale, hn::Load(F::d, total)), F::d, total);
      });
    });
    if (k == block_end) {
      block_end += p.block_size;
      at += kPanelLanes;
    }
  }
}

void MultiplyRounded(const RoundedRows& a, int64_t rows, const NarrowPanel& p,
                     const RegisterEpilogue& epilogue, float* y, int64_t y_stride) {
  static constexpr std::array kTiles = {MultiplyRoundedTile<1>, MultiplyRoundedTile<2>,
                                        MultiplyRoundedTile<3>, MultiplyRoundedTile<4>};
  for (int64_t row = 0; row < rows; row += kTiles.size()) {
    const int64_t count = std::min<int64_t>(rows - row, kTiles.size());
    HWY_ALIGN std::array<float, kTiles.size() * kPanelLanes> totals{};
    kTiles[count - 1](a.From(row), p, /*prefetch=*/row == 0, totals.data());
    for (int64_t r = 0; r < count; ++r) {
      for (int64_t column = 0; column < p.columns; column += F::kLanes) {
        Floats total = hn::Add(hn::Load(F::d, &totals[r * kPanelLanes + column]),
                               Bias(epilogue, column, p.columns - column));
        ApplyAndStore(epilogue, y, [&](const auto& body) OARLOCK_INLINE {
          body(total, Slot{(row + r) * y_stride + column, column, p.columns - column});
        });
      }
    }
  }
}

NarrowLoops PickNarrow(int bits) {
  if (bits == 8) return {MultiplyNarrowRow<8>, WidenNarrow<8>, nullptr, nullptr};
  return {MultiplyNarrowRow<4>, WidenNarrow<4>, RoundRow, MultiplyRounded};
}

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(PickNarrow);
NarrowLoops SimdNarrow(int bits) { return HWY_DYNAMIC_DISPATCH(PickNarrow)(bits); }

}  // namespace oarlock::internal::kernels::tuned
#endif
