// The microkernels for products of few rows, which read each element of the matrix once and so
// should run at the speed of the memory. Memory gives a core a fifth more from two
// streams than from one, so a packed panel is read in two halves at once. Weights of 16 bits are
// widened in registers:
//
//   for each part of the depth, and each tile of up to 4 rows:
//     for each k of the part, taking from its two halves in turn:
//       weights = widen(panel[k]), and prefetch further down the panels
//       for each row r and vector v:     (unrolled)
//         sums[k % splits][r][v] += a[r][k] * weights[v]
//   apply the register epilogue and store
//
// A tile of few rows splits each sum in several, so that a multiply-add does not wait for the last.

#include <algorithm>
#include <array>

#include "oarlock/kernels/tuned/microkernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/gemm/simd_gemv.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/gemm/epilogue_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

constexpr int kStreamedRows = 4;
// A longer sum is taken in parts, so that it does not drift.
constexpr int64_t kStreamedDepth = 4096;
// The hardware prefetcher stops at the end of each page, so the loop asks for this many bytes
// ahead.
constexpr int64_t kPrefetchBytes = 1024;

template <class Stored>
HWY_INLINE Floats LoadWidened(const Stored* from) {
  if constexpr (std::is_same_v<Stored, float>) {
    return hn::Load(F::d, from);
  } else {
    return hn::PromoteTo(F::d, hn::Load(hn::Rebind<Stored, F::D>(), from));
  }
}

// Adds the products of a tile of rows with `depth` rows of a panel to `totals`, which has
// kMaxVectors vectors for each row.
template <class Stored, int rows, int vectors>
HWY_NOINLINE void StreamTile(const float* a, int64_t stride, const Stored* panel, int64_t depth,
                             float* totals) {
  constexpr int kSplits = std::clamp(8 / (rows * vectors), 1, 4);
  constexpr int64_t kWidth = vectors * F::kLanes;
  Floats sums[kSplits][rows][vectors];
  const auto each = [&](const auto& body) OARLOCK_INLINE {
    Unrolled<rows>([&](int r) OARLOCK_INLINE {
      Unrolled<vectors>([&](int v) OARLOCK_INLINE { body(r, v); });
    });
  };
  const auto step = [&](int split, int64_t k) OARLOCK_INLINE {
    Floats weights[vectors];
    Unrolled<vectors>([&](int v) OARLOCK_INLINE {
      weights[v] = LoadWidened(panel + k * kWidth + v * F::kLanes);
    });
    each([&](int r, int v) OARLOCK_INLINE {
      sums[split][r][v] =
          hn::MulAdd(hn::Set(F::d, a[r * stride + k]), weights[v], sums[split][r][v]);
    });
  };
  Unrolled<kSplits>([&](int s) OARLOCK_INLINE {
    each([&](int r, int v) OARLOCK_INLINE { sums[s][r][v] = F::Set(0); });
  });
  constexpr int kSteps = std::max(1, kSplits / 2);  // Each turn takes so many rows of each half.
  constexpr int64_t kRowBytes = kWidth * sizeof(Stored);
  const int64_t half = depth / (2 * kSteps) * kSteps;
  for (int64_t k = 0; k < half; k += kSteps) {
    // At the end of its half, each stream goes on in the same half of what follows.
    int64_t ahead = k * kRowBytes + kPrefetchBytes;
    if (ahead >= half * kRowBytes) ahead += (depth - half) * kRowBytes;
    Unrolled<2>([&](int stream) OARLOCK_INLINE {
      const auto* first = reinterpret_cast<const char*>(panel + stream * half * kWidth);
      Unrolled<(kSteps * kRowBytes + 63) / 64>(
          [&](int line) OARLOCK_INLINE { __builtin_prefetch(first + ahead + line * 64); });
      Unrolled<kSteps>([&](int s) OARLOCK_INLINE {
        step((stream * kSteps + s) % kSplits, stream * half + k + s);
      });
    });
  }
  for (int64_t k = 2 * half; k < depth; ++k) step(0, k);
  each([&](int r, int v) OARLOCK_INLINE {
    float* total = totals + (r * kMaxVectors + v) * F::kLanes;
    Floats sum = hn::Load(F::d, total);
    Unrolled<kSplits>([&](int s) OARLOCK_INLINE { sum = hn::Add(sum, sums[s][r][v]); });
    hn::Store(sum, F::d, total);
  });
}

HWY_NOINLINE void FinishFewRows(const GemmArgs& p, const float* totals) {
  for (int64_t r = 0; r < p.rows; ++r) {
    for (int64_t column = 0; column < p.columns; column += F::kLanes) {
      const Slot slot{r * p.y_stride + column, column, p.columns - column};
      Floats sum = hn::Add(hn::Load(F::d, totals + r * kMaxVectors * F::kLanes + column),
                           Bias(p.epilogue, column, slot.width));
      ApplyAndStore(p.epilogue, p.y, [&](const auto& body) OARLOCK_INLINE { body(sum, slot); });
    }
  }
}

template <class Stored>
void MultiplyFewRows(const GemmArgs& p) {
  static constexpr auto kLoops = []<int... i>(std::integer_sequence<int, i...>) {
    return std::array{&StreamTile<Stored, i % kStreamedRows + 1, i / kStreamedRows + 1>...};
  }(std::make_integer_sequence<int, kStreamedRows * kMaxVectors>());
  constexpr int64_t kRowFloats = kMaxVectors * F::kLanes;
  HWY_ALIGN float totals[kFewRows * kRowFloats];
  for (int64_t i = 0; i < p.rows * kRowFloats; i += F::kLanes)
    hn::Store(F::Set(0), F::d, totals + i);
  const int64_t vectors = (p.columns + F::kLanes - 1) / F::kLanes;
  const auto* panel = reinterpret_cast<const Stored*>(p.panel);
  for (int64_t k = 0; k < p.depth; k += kStreamedDepth) {
    for (int64_t r = 0; r < p.rows; r += kStreamedRows) {
      kLoops[(vectors - 1) * kStreamedRows + std::min<int64_t>(kStreamedRows, p.rows - r) - 1](
          p.a.data + r * p.a.stride + k, p.a.stride, panel + k * vectors * F::kLanes,
          std::min(kStreamedDepth, p.depth - k), totals + r * kRowFloats);
    }
  }
  FinishFewRows(p, totals);
}

// Weights are stored in 16 bits only with AVX2 or later.
FewRowsLoop PickFewRows([[maybe_unused]] DType stored) {
  if constexpr (kHasFma) {
    if (stored == DType::kBF16) return MultiplyFewRows<hwy::bfloat16_t>;
    if (stored == DType::kF16) return MultiplyFewRows<hwy::float16_t>;
  }
  return MultiplyFewRows<float>;
}

// Sums the matrix's contiguous rows, each times its element of x, over `vectors` vectors of
// columns. The last vector has `last` columns.
template <int vectors>
HWY_INLINE void SumRows(const float* x, const StridedMatrix& m, int64_t column, int64_t last,
                        float* y) {
  const auto width = [&](int v) { return v == vectors - 1 ? last : F::kLanes; };
  for (int64_t begin = 0; begin < m.rows; begin += kStreamedDepth) {
    Floats sums[vectors];
    Unrolled<vectors>([&](int v) OARLOCK_INLINE { sums[v] = F::Set(0); });
    for (int64_t k = begin, end = std::min(m.rows, begin + kStreamedDepth); k < end; ++k) {
      const float* row = m.data + k * m.row_stride + column;
      Unrolled<vectors>([&](int v) OARLOCK_INLINE {
        if (v % 2 == 0) __builtin_prefetch(row + 8 * m.row_stride + v * F::kLanes);
        sums[v] = hn::MulAdd(hn::Set(F::d, x[k]), F::Load(row + v * F::kLanes, width(v)), sums[v]);
      });
    }
    Unrolled<vectors>([&](int v) OARLOCK_INLINE {
      float* to = y + column + v * F::kLanes;
      F::Store(begin == 0 ? sums[v] : hn::Add(sums[v], F::Load(to, width(v))), to, width(v));
    });
  }
}

// Takes the dot products of x with `count` of the matrix's contiguous columns.
template <int count>
HWY_INLINE void DotColumns(const float* x, const StridedMatrix& m, int64_t column, float* y) {
  for (int64_t begin = 0; begin < m.rows; begin += kStreamedDepth) {
    Floats sums[count];
    Unrolled<count>([&](int i) OARLOCK_INLINE { sums[i] = F::Set(0); });
    const float* first = m.data + column * m.column_stride + begin;
    F::ForEachVector(std::min(kStreamedDepth, m.rows - begin),
                     [&](int64_t k, int64_t width) OARLOCK_INLINE {
                       const Floats factor = F::Load(x + begin + k, width);
                       Unrolled<count>([&](int i) OARLOCK_INLINE {
                         const float* at = first + i * m.column_stride + k;
                         __builtin_prefetch(at + 2 * count * m.column_stride);
                         sums[i] = hn::MulAdd(factor, F::Load(at, width), sums[i]);
                       });
                     });
    Unrolled<count>([&](int i) OARLOCK_INLINE {
      y[column + i] = hn::ReduceSum(F::d, sums[i]) + (begin == 0 ? 0 : y[column + i]);
    });
  }
}

void VectorTimesMatrix(const float* x, const StridedMatrix& m, float* y) {
  int64_t column = 0;
  if (m.has_contiguous_rows()) {
    constexpr int kVectors = F::kLanes == 16 ? 4 : 8;
    for (; column + kVectors * F::kLanes <= m.columns; column += kVectors * F::kLanes)
      SumRows<kVectors>(x, m, column, F::kLanes, y);
    for (; column + 2 * F::kLanes <= m.columns; column += 2 * F::kLanes)
      SumRows<2>(x, m, column, F::kLanes, y);
    for (; column < m.columns; column += F::kLanes) SumRows<1>(x, m, column, m.columns - column, y);
    return;
  }
  for (; column + 4 <= m.columns; column += 4) DotColumns<4>(x, m, column, y);
  for (; column < m.columns; ++column) DotColumns<1>(x, m, column, y);
}

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(PickFewRows);
FewRowsLoop SimdFewRows(DType stored) { return HWY_DYNAMIC_DISPATCH(PickFewRows)(stored); }

HWY_EXPORT(VectorTimesMatrix);
VectorTimesMatrixLoop SimdVectorTimesMatrix() { return HWY_DYNAMIC_POINTER(VectorTimesMatrix); }

}  // namespace oarlock::internal::kernels::tuned
#endif
