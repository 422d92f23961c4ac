// Describes a convolution or pooling window one spatial axis at a time, for use in loop nests.

#ifndef OARLOCK_KERNELS_COMMON_WINDOW3D_H_
#define OARLOCK_KERNELS_COMMON_WINDOW3D_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "oarlock/framework/ops/nn/window.h"

namespace oarlock::internal::kernels {

// One spatial axis of a window. The default values describe an absent axis, which has size 1.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  // Returns the input position that a tap reads for an output position. In a transposed
  // convolution, it is the output position that the tap writes for an input position.
  int64_t Source(int64_t position, int64_t tap) const {
    return position * stride - pad_begin + tap * dilation;
  }
};

// Returns the range [first, last) of the i in [0, count) for which start + i * step lies in [0,
// size).
inline std::pair<int64_t, int64_t> StepsWithin(int64_t start, int64_t step, int64_t count,
                                               int64_t size) {
  const int64_t first = std::min(count, start < 0 ? (step - 1 - start) / step : 0);
  const int64_t last = std::min(count, start < size ? (size - start + step - 1) / step : 0);
  return {first, std::max(first, last)};
}

// A window's depth, height and width.
using Axes = std::array<WindowAxis, 3>;

// Pads a window with absent leading axes, so that one loop nest serves every rank.
inline Axes To3d(const Window& w) {
  Axes axes;
  for (int i = 0; i < w.rank(); ++i) {
    axes[3 - w.rank() + i] = {w.input[i],     w.output[i],     w.kernel[i],  w.strides[i],
                              w.dilations[i], w.pads_begin[i], w.pads_end[i]};
  }
  return axes;
}

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_WINDOW3D_H_
