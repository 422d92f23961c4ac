// The GEMM microkernel that all tuned kernels share. It keeps a tile of sums in registers: up to 6
// rows by 4 vectors with AVX-512, 6 by 2 otherwise, or 8 rows if the panel is one vector wide.
//
//                      weights[0] weights[1]       <- row k of the panel
//                     +----------+----------+
//   broadcast a[0][k] | sums     | sums     |
//   ...               | ...      | ...      |
//   broadcast a[5][k] | sums     | sums     |
//                     +----------+----------+
//
//   for each tile of rows:
//     sums = bias
//     for each tap, and each k of its depth:
//       for each row r and vector v:     (unrolled)
//         sums[r][v] += a[r][tap + k] * weights[v]
//     apply the register epilogue and store

#include <algorithm>
#include <array>

#include "oarlock/kernels/tuned/microkernels.h"
#include "oarlock/platform/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/gemm/simd_gemm.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/gemm/epilogue_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

constexpr int kTileRows = 6;

// Computes the tile that starts at `row`. Each step of the depth prefetches at `ahead`, and then
// advances it by `step` bytes.
template <int rows, int vectors>
HWY_INLINE void MultiplyTile(const GemmArgs& p, int64_t row, const char* ahead, int64_t step) {
  float* y = p.y;
  const int64_t y_stride = p.y_stride;
  const int64_t last = p.columns - (vectors - 1) * F::kLanes;
  Floats sums[rows][vectors];
  const auto width = [&](int v) { return v == vectors - 1 ? last : F::kLanes; };
  const auto each = [&](const auto& body) OARLOCK_INLINE {
    int64_t offset = Opaque(row) * y_stride;
    Unrolled<rows>([&](int r) OARLOCK_INLINE {
      Unrolled<vectors>([&](int v) OARLOCK_INLINE {
        body(sums[r][v], Slot{offset + v * F::kLanes, v * F::kLanes, width(v)});
      });
      offset = Opaque(offset + y_stride);
    });
  };
  Unrolled<vectors>([&](int v) OARLOCK_INLINE {
    const Floats start = p.accumulate ? F::Set(0) : Bias(p.epilogue, v * F::kLanes, width(v));
    Unrolled<rows>([&](int r) OARLOCK_INLINE { sums[r][v] = start; });
  });

  const float* a[rows];
  if (p.a.offsets != nullptr) {
    Unrolled<rows>([&](int r) OARLOCK_INLINE { a[r] = p.a.data + p.a.offsets[row + r]; });
  } else {
    Unrolled<rows>([&](int r) OARLOCK_INLINE {
      a[r] = r == 0 ? p.a.data + row * p.a.stride : a[r - 1] + p.a.stride;
    });
  }
  const float* b = p.panel;
  for (int64_t k : p.taps) {
    const float* const end = b + p.depth * vectors * F::kLanes;
    do {
      __builtin_prefetch(ahead, 0, 2);
      ahead += step;
      Floats weights[vectors];
      Unrolled<vectors>([&](int v)
                            OARLOCK_INLINE { weights[v] = hn::Load(F::d, b + v * F::kLanes); });
      Unrolled<rows>([&](int r) OARLOCK_INLINE {
        const Floats x = hn::Set(F::d, a[r][k]);
        Unrolled<vectors>(
            [&](int v) OARLOCK_INLINE { sums[r][v] = hn::MulAdd(x, weights[v], sums[r][v]); });
      });
      ++k;
      b += vectors * F::kLanes;
    } while (b != end);
  }
  // A long sum comes in parts. Each part is summed from zero and added to the total only here, so
  // that the total does not drift.
  if (p.accumulate)
    each([&](Floats& sum, Slot at)
             OARLOCK_INLINE { sum = hn::Add(sum, F::Load(y + at.offset, at.width)); });
  ApplyAndStore(p.epilogue, y, each);
}

template <int rows, int vectors>
HWY_NOINLINE void MultiplyTiles(const GemmArgs& p, int64_t row, int64_t tiles, const char* ahead,
                                int64_t step) {
  const int64_t distance = step * p.depth * std::ssize(p.taps);
  for (; tiles > 0; --tiles, row += rows, ahead += distance)
    MultiplyTile<rows, vectors>(p, row, ahead, step);
}

template <int vectors>
void MultiplyPanel(const GemmArgs& p) {
  // A panel of one vector needs more rows to hide the latency of a multiply-add.
  constexpr int kRows = vectors == 1 ? 8 : kTileRows;
  static constexpr auto kLoops = []<int... i>(std::integer_sequence<int, i...>) {
    return std::array{&MultiplyTiles<i + 1, vectors>...};
  }(std::make_integer_sequence<int, kRows>());

  // The prefetching of p.next is spread over all steps of all tiles, at most a cache line in each.
  const int64_t tiles = CeilDiv(p.rows, kRows);
  const int64_t depth = p.depth * std::ssize(p.taps);
  const int64_t step =
      std::min(kAlignment, CeilDiv(p.next.size_bytes(), std::max<int64_t>(1, tiles * depth)));
  const auto* ahead = reinterpret_cast<const char*>(p.next.empty() ? p.panel : p.next.data());
  // The rows are spread evenly over the tiles, because a tile of few rows runs far below the peak.
  // The first `tall` tiles have one row more than the others.
  const int64_t rows = CeilDiv(p.rows, tiles);
  const int64_t tall = p.rows - (rows - 1) * tiles;
  kLoops[rows - 1](p, 0, tall, ahead, step);
  if (tall < tiles)
    kLoops[rows - 2](p, tall * rows, tiles - tall, ahead + tall * depth * step, step);
}

void Multiply(const GemmArgs& p) {
  static constexpr auto kLoops = []<int... i>(std::integer_sequence<int, i...>) {
    return std::array{&MultiplyPanel<i + 1>...};
  }(std::make_integer_sequence<int, kMaxVectors>());
  kLoops[(p.columns - 1) / F::kLanes](p);
}

void CopyRows(const float* x, int64_t width, int64_t rows, float* y, int64_t stride) {
  const int64_t ahead = rows * width;
  for (; rows > 0; --rows, x += width, y += stride) {
    for (int64_t i = 0; i < width; i += F::kLanes) {
      __builtin_prefetch(x + ahead + i, 0, 2);
      F::Store(F::Load(x + i, width - i), y + i, width - i);
    }
  }
}

GemmMicrokernel PickGemm() { return {Multiply, F::kLanes, kMaxVectors, kTileRows}; }

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(CopyRows);
CopyRowsLoop SimdCopyRows() { return HWY_DYNAMIC_POINTER(CopyRows); }

HWY_EXPORT(PickGemm);

GemmMicrokernel SimdGemm() { return HWY_DYNAMIC_DISPATCH(PickGemm)(); }

}  // namespace oarlock::internal::kernels::tuned
#endif
