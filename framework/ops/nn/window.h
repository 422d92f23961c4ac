// The sliding window of convolution and pooling.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_WINDOW_H_
#define OARLOCK_FRAMEWORK_OPS_NN_WINDOW_H_

#include <cstdint>
#include <span>

#include "oarlock/framework/core/op.h"

namespace oarlock {

enum class AutoPad : uint8_t {
  kNone,       // As `pads` says.
  kValid,      // No padding.
  kSameUpper,  // Output size ceil(input / stride). An odd element of padding goes at the end.
  kSameLower,  // The same, with the odd element at the start.
  // Paddle's SAME. It is kSameUpper, but a convolution ignores its dilations, and a transposed one
  // crops by the pads that a convolution of its input would have.
  kSame,
};
std::span<const EnumName<AutoPad>> NamesOf(AutoPad);

namespace internal {

// With one value for each spatial axis in every list.
struct Window {
  Dims input;
  Dims output;
  Dims kernel;
  Dims strides;
  Dims dilations;
  Dims pads_begin;
  Dims pads_end;

  int rank() const { return input.size(); }
  // From the first tap to the last.
  int64_t Span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
};

// Checks an op's attributes and fills in their defaults, all but `output`. `pads` is empty, or has
// one value for each spatial axis, or has all starts and then all ends.
Window DescribeWindow(const Dims& x, const Dims& kernel, const Dims& strides, const Dims& dilations,
                      const Dims& pads);

// Applies `auto_pad` and sets `output`.
Window Slide(Window window, AutoPad auto_pad, bool ceil_mode = false);

// The same for a transposed convolution, whose window slides over the output.
Window Spread(Window window, AutoPad auto_pad, const Dims& output_padding,
              const Dims& output_shape);

// Whether a window's strides, dilations or taps are all 1.
inline bool AllOnes(const Dims& values) { return values == Dims::Filled(values.size(), 1); }

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_WINDOW_H_
