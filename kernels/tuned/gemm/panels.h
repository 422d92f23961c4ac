// Defines the packed format of the right operand of a matrix product, which is usually the weights.
//
// The [depth, columns] matrix is cut into vertical strips called panels, each a whole number of
// vectors wide. A panel is stored row by row, and the panels follow each other, so the microkernel
// reads its weights in one sequential stream. Zeros fill out the last vector. With panels that are
// W columns wide, the elements have these offsets:
//
//               panel 0                panel 1
//         +--------------------+---------------------+
//         | 0    1   ...  W-1  | DW    DW+1  ...     |
//   depth | W    W+1 ...  2W-1 | DW+W  ...           | ...
//    (D)  | ...           DW-1 | ...                 |
//         +--------------------+---------------------+
//
// The widths of the panels differ by at most one vector. A matrix whose elements are all exactly
// bf16 or f16 may be stored so, in the same order. Widening it gives back the very same floats.

#ifndef OARLOCK_KERNELS_TUNED_GEMM_PANELS_H_
#define OARLOCK_KERNELS_TUNED_GEMM_PANELS_H_

#include <algorithm>
#include <cstdint>

#include "oarlock/framework/core/tensor.h"
#include "oarlock/kernels/tuned/microkernels.h"

namespace oarlock::internal::kernels::tuned {

// Rounds a number of floats up to a multiple of the vector width.
inline int64_t WholeVectors(int64_t floats) {
  const int64_t lanes = SimdGemm().lanes;
  return (floats + lanes - 1) / lanes * lanes;
}

// Describes how a matrix is cut into panels, and packs it. It holds no data. The cut depends only
// on the CPU and the number of columns, so every input shape shares one packed copy of the weights.
class Panels {
 public:
  // A longer sum is taken in parts, so that it does not drift.
  static constexpr int64_t kMaxPartDepth = 4096;

  Panels(int64_t depth, int64_t columns, int64_t max_vectors = SimdGemm().max_vectors);
  // Returns the same panels with their elements stored as `dtype`.
  Panels StoredAs(DType dtype) const;

  int64_t count() const { return count_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  // This includes the zeros that fill out the last vector.
  int64_t padded_columns() const { return Begin(count_); }
  int64_t size() const { return depth_ * padded_columns(); }
  DType stored() const { return stored_; }
  int64_t bytes() const { return size() * SizeOf(stored_); }
  // Returns how many floats' worth of memory so many stored elements take.
  int64_t FloatsFor(int64_t elements) const {
    return stored_ == DType::kF32 ? elements : elements / 2;
  }

  // Begin is a panel's first column. Width counts its columns with the zero padding, and Columns
  // counts them without. Offset is where it starts in the packed data.
  int64_t Begin(int64_t panel) const { return panel * vectors_ / count_ * simd_.lanes; }
  int64_t Width(int64_t panel) const { return Begin(panel + 1) - Begin(panel); }
  int64_t widest() const { return Width(count_ - 1); }
  int64_t Columns(int64_t panel) const { return std::min(Width(panel), columns_ - Begin(panel)); }
  int64_t Offset(int64_t panel) const { return Begin(panel) * depth_; }
  const GemmMicrokernel& simd() const { return simd_; }

  // Multiplies contiguous rows by all the panels on the calling thread, with no epilogue.
  void Multiply(Rows a, int64_t rows, const float* packed, float* y, int64_t y_stride) const {
    MultiplyCorner(a, rows, packed, y, y_stride, depth_, count_);
  }
  // Does the same with only the first `depth` rows of the first `panels` panels.
  void MultiplyCorner(Rows a, int64_t rows, const float* packed, float* y, int64_t y_stride,
                      int64_t depth, int64_t panels) const;

  // Locates the matrix to pack. Row tap * channels + channel of column n is read from data[tap *
  // tap_stride + channel * channel_stride + n * column_stride].
  struct Source {
    const float* data;
    int64_t column_stride;
    int64_t channel_stride;
    int64_t taps = 1;
    int64_t tap_stride = 0;
  };
  // Packs one panel to `to`, as f32.
  void Pack(const Source& source, int64_t panel, float* to) const;
  // Packs all the panels in parallel.
  void Pack(const Source& source, std::byte* packed) const;
  // Undoes Pack, by writing the matrix to `to`. Only the strides of `source` count.
  void Unpack(const std::byte* packed, const Source& source, float* to) const;

 private:
  static constexpr int64_t kMaxWidth = 64;  // This is four vectors of AVX-512.

  // Packs the panels [begin, end) of a source whose rows are contiguous.
  void PackRows(const Source& source, int64_t begin, int64_t end, std::byte* packed) const;

  GemmMicrokernel simd_;
  int64_t depth_;
  int64_t columns_;
  int64_t vectors_;
  int64_t count_;
  DType stored_ = DType::kF32;
};

// Returns bf16 or f16 if that holds every element of the dense f32 tensor exactly, and otherwise
// f32.
DType NarrowestExactDType(const Tensor& tensor);

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_GEMM_PANELS_H_
