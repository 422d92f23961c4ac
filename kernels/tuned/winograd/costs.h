// The cost model that decides between a Winograd method and a plain product. Costs are counted in
// vector multiply-adds.

#ifndef OARLOCK_KERNELS_TUNED_WINOGRAD_COSTS_H_
#define OARLOCK_KERNELS_TUNED_WINOGRAD_COSTS_H_

#include <algorithm>
#include <string_view>

#include "oarlock/kernels/tuned/gemm/panels.h"

namespace oarlock::internal::kernels::tuned {

inline constexpr std::string_view kNotThreeByThree =
    "it is not a dense 3 x 3 window with a stride of 1";
inline constexpr std::string_view kNoGain =
    "the transforms or the larger weights would cost more than they save";

// Returns the cost of multiplying `rows` rows in total by these panels, when `matrices` matrices of
// their size must be fetched from memory.
inline double ProductCost(const Panels& panels, double rows, double matrices) {
  // Fetching a vector takes as long as about 16 multiply-adds. Fetching and arithmetic overlap only
  // in part: 30% of the shorter one is hidden.
  const double fetch = 16 * matrices;
  return static_cast<double>(panels.size()) / panels.simd().lanes *
         (std::max(rows, fetch) + 0.7 * std::min(rows, fetch));
}

// Returns the cost of transforming `rows` rows of `channels` inputs, and of transforming as many
// rows of `filters` products back.
inline double TransformCost(double rows, int64_t channels, int64_t filters) {
  constexpr double kEachVector = 8;
  return kEachVector * rows * (WholeVectors(channels) + WholeVectors(filters)) / SimdGemm().lanes;
}

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_WINOGRAD_COSTS_H_
