// What Winograd's methods and their rivals cost, in vector multiply-adds.

#ifndef OARLOCK_KERNELS_TUNED_WINOGRAD_COSTS_H_
#define OARLOCK_KERNELS_TUNED_WINOGRAD_COSTS_H_

#include <algorithm>
#include <string_view>

#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal::kernels::tuned {

inline constexpr std::string_view kNotThreeByThree =
    "it is not a dense 3 x 3 window with a stride of 1";
inline constexpr std::string_view kNoGain =
    "the transforms or the larger weights would cost more than they save";

// `rows` in all, through as many `matrices` of these panels as must come from memory.
inline double ProductCost(const Panels& panels, double rows, double matrices) {
  // Fetching a vector takes about 16 multiply-adds, and hides behind arithmetic only in part.
  const double fetch = 16 * matrices;
  return static_cast<double>(panels.size()) / panels.simd().lanes *
         (std::max(rows, fetch) + 0.7 * std::min(rows, fetch));
}

// To make so many rows of `channels` for a product, and to take their results of `filters` apart.
inline double TransformCost(double rows, int64_t channels, int64_t filters) {
  constexpr double kEachVector = 8;
  return kEachVector * rows * (WholeVectors(channels) + WholeVectors(filters)) /
         SimdMultiplier().lanes;
}

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_WINOGRAD_COSTS_H_
