#ifndef OARLOCK_KERNELS_TUNED_GEMM_PANELS_H_
#define OARLOCK_KERNELS_TUNED_GEMM_PANELS_H_

#include <cstdint>
#include <string>

#include "oarlock/kernels/tuned/microkernels.h"

namespace oarlock::internal::kernels::tuned {

// Rounded up.
inline int64_t WholeVectors(int64_t floats) {
  const int64_t lanes = SimdMultiplier().lanes;
  return (floats + lanes - 1) / lanes * lanes;
}

// A right operand, cut into strips of whole vectors that each lie together. The cut depends on the
// CPU and the columns alone, so that every input shape shares one packed copy of the weights.
class Panels {
 public:
  // A longer sum is taken in parts, so that it does not drift.
  static constexpr int64_t kLongestPart = 4096;

  Panels(int64_t depth, int64_t columns, int64_t most_vectors = SimdMultiplier().most_vectors);

  int64_t count() const { return count_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  // With the zeros that fill out the last vector.
  int64_t padded_columns() const { return Begin(count_); }
  int64_t size() const { return depth_ * padded_columns(); }
  int64_t bytes() const { return size() * sizeof(float); }

  int64_t Begin(int64_t panel) const { return panel * vectors_ / count_ * simd_.lanes; }
  int64_t Width(int64_t panel) const { return Begin(panel + 1) - Begin(panel); }
  int64_t widest() const { return Width(count_ - 1); }
  int64_t Columns(int64_t panel) const { return std::min(Width(panel), columns_ - Begin(panel)); }
  int64_t Offset(int64_t panel) const { return Begin(panel) * depth_; }
  const Multiplier& simd() const { return simd_; }

  // Rows times all the panels, on this thread.
  void Multiply(Rows a, int64_t rows, const float* packed, float* y, int64_t y_stride) const;

  // Writes one panel. The depth runs through `taps` and within each through its channels.
  struct Source {
    const float* data;
    int64_t column_stride;
    int64_t channel_stride;
    int64_t taps = 1;
    int64_t tap_stride = 0;
  };
  void Pack(const Source& source, int64_t panel, float* to) const;
  // Writes them all, on every thread.
  void Pack(const Source& source, std::byte* packed) const;

 private:
  Multiplier simd_;
  int64_t depth_;
  int64_t columns_;
  int64_t vectors_;
  int64_t count_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_GEMM_PANELS_H_
