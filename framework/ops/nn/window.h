// The geometry of the sliding window that convolution and pooling share.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_WINDOW_H_
#define OARLOCK_FRAMEWORK_OPS_NN_WINDOW_H_

#include <cstdint>
#include <span>

#include "oarlock/framework/core/op.h"

namespace oarlock {

// Says how the padding is chosen.
enum class AutoPad : uint8_t {
  kNone,       // The op's `pads` apply.
  kValid,      // There is no padding.
  kSameUpper,  // There are ceil(input / stride) outputs. An odd pad element goes at the end.
  kSameLower,  // This is kSameUpper with the odd pad element at the start.
  // This is Paddle's SAME. It works like kSameUpper, except that a convolution ignores its
  // dilations, and a transposed one crops by the pads that a convolution of its input would have.
  kSame,
};
std::span<const EnumName<AutoPad>> NamesOf(AutoPad);

namespace internal {

// A fully specified window. Every list has one value for each spatial axis.
struct Window {
  Dims input;
  Dims output;
  Dims kernel;
  Dims strides;
  Dims dilations;
  Dims pads_begin;
  Dims pads_end;

  int rank() const { return input.size(); }
  // Returns the size of the dilated kernel, from its first tap to its last.
  int64_t Span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
};

// Checks an op's attributes against the dims `x`, and returns their window with defaults filled in.
// Only `output` is left empty. `pads` is empty, or has one value for each spatial axis, or has all
// starts and then all ends.
Window DescribeWindow(const Dims& x, const Dims& kernel, const Dims& strides, const Dims& dilations,
                      const Dims& pads);

// Says which windows may hang over the end of the padded input, by less than a stride. A pool's
// only window may, as in ONNX Runtime and Paddle, and in ceil mode any last one.
enum class Overhang : uint8_t { kNone, kOnlyWindow, kLastWindow };

// Completes the window of a convolution or a pool: applies `auto_pad` and sets `output`.
Window ForwardWindow(Window window, AutoPad auto_pad, Overhang overhang = Overhang::kNone);

// Completes the window of a transposed convolution, whose kernel slides over the output.
Window TransposedWindow(Window window, AutoPad auto_pad, const Dims& output_padding,
                        const Dims& output_shape);

// Returns whether every value is 1, for a window's strides, dilations or kernel.
inline bool AllOnes(const Dims& values) { return values == Dims::Filled(values.size(), 1); }

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_WINDOW_H_
