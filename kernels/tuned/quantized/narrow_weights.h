// The packed format of a PackedMatmul's weights of 4 or 8 bits, and of their scales and zero
// points.
//
// The columns are cut into panels of two strips, and zeros fill out the last panel and a depth that
// is no multiple of 32. A word holds consecutive values of one column, the first in its lowest
// bits. Signed values and their zero points are shifted to be unsigned.
//
//   weights              [panels, words along the depth, columns of a panel]
//   scales, zero points  [panels, blocks, columns of a panel]

#ifndef OARLOCK_KERNELS_TUNED_QUANTIZED_NARROW_WEIGHTS_H_
#define OARLOCK_KERNELS_TUNED_QUANTIZED_NARROW_WEIGHTS_H_

#include <algorithm>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/ops/quantized/products.h"
#include "oarlock/kernels/tuned/quantized/loops.h"

namespace oarlock::internal::kernels::tuned {

class NarrowWeights {
 public:
  // Asks `prepared` for the three inputs in this format.
  NarrowWeights(const PackedMatmul& op, const PrepareContext& p, Prepared& prepared);

  // This includes the padding.
  int64_t depth() const { return depth_; }
  int64_t block_size() const { return block_size_; }
  int64_t panel_columns() const { return width_; }

  // Returns the first panel of a call's inputs, and the one that starts at `column`.
  NarrowPanel FirstPanel(const ExecutionContext& c) const;
  NarrowPanel PanelAt(NarrowPanel first, int64_t column) const {
    first.words += column * depth_ * bits_ / 8;
    first.scales += column * blocks_;
    if (first.float_zeros != nullptr) first.float_zeros += column * blocks_;
    if (first.byte_zeros != nullptr) first.byte_zeros += column * blocks_;
    first.columns = std::min(width_, columns_ - column);
    return first;
  }

 private:
  Packing PackingOfWeights(const PackedMatmul& op, const TensorDesc& weights) const;
  template <class T>
  Packing PackingOfBlocks(const PackedMatmul& op, const TensorDesc& source, T shift) const;

  int bits_;
  int64_t columns_;
  int64_t width_;
  int64_t depth_;
  int64_t block_size_;
  int64_t blocks_;
  // This makes the weights unsigned.
  int shift_;
  DType zero_dtype_;
  bool has_one_zero_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_QUANTIZED_NARROW_WEIGHTS_H_
