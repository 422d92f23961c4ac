// The op that adds sliding blocks back into an image.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_COL2IM_H_
#define OARLOCK_FRAMEWORK_OPS_NN_COL2IM_H_

#include <string_view>

#include "oarlock/framework/core/op.h"
#include "oarlock/framework/ops/nn/window.h"

namespace oarlock::internal {

// Takes columns [N, C * taps, positions], with a value for each tap of a window at each of its
// positions. Adds each value to the pixel under its tap, and gives [N, C, image...]. The window is
// as in Conv.
struct Col2Im {
  static constexpr std::string_view kName = "col2im";
  Dims image;
  Dims kernel;
  Dims strides;
  Dims pads;
  Dims dilations;

  void Attributes(AttributeVisitor& v) {
    v("image", image);
    v("kernel", kernel);
    v("strides", strides);
    v("pads", pads);
    v("dilations", dilations);
  }

  Window window() const {
    NumElements(image);
    return ForwardWindow(
        DescribeWindow(Concatenate({1, 1}, image), kernel, strides, dilations, pads),
        AutoPad::kNone);
  }

  TensorType Infer(const TensorType& columns) const {
    const int64_t positions = NumElements(window().output);
    const int64_t taps = NumElements(kernel);
    const Dims& dims = columns.dims;
    OARLOCK_ENFORCE(dims.size() == 3 && dims[1] % taps == 0 && dims[2] == positions,
                    "the columns must have shape [N, C * ", taps, ", ", positions, "]");
    return {columns.dtype, Concatenate({dims[0], dims[1] / taps}, image)};
  }
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_NN_COL2IM_H_
