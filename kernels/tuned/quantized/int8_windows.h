// Describes an integer convolution, transposed convolution or matmul as plain matrix products, and
// copies the windows of the input into their rows. A copy of bytes costs little beside its
// products, and pads, dilates and makes the data unsigned on the way.
//
// A convolution is one product for each group. The outputs of a transposed one fall into "phases",
// by their position modulo the strides. All outputs of a phase use the same taps, so each phase is
// a convolution of its own.

#ifndef OARLOCK_KERNELS_TUNED_QUANTIZED_INT8_WINDOWS_H_
#define OARLOCK_KERNELS_TUNED_QUANTIZED_INT8_WINDOWS_H_

#include <array>
#include <string>
#include <vector>

#include "oarlock/framework/ops/quantized/products.h"
#include "oarlock/kernels/tuned/quantized/loops.h"

namespace oarlock::internal::kernels::tuned {

struct Int8Windows {
  // One spatial axis of a phase. Its output i reads the inputs at i * step + each tap's `position`.
  struct Axis {
    struct Tap {
      int64_t position;
      int64_t weights_offset;
    };
    std::vector<Tap> taps = {{0, 0}};
    int64_t outputs = 1;
    int64_t inputs = 1;
    int64_t step = 1;
    // These are in elements of x, and of the result.
    int64_t x_stride = 0;
    int64_t y_start = 0;
    int64_t y_stride = 0;
    // The outputs in [inner_begin, inner_end) read no padding.
    int64_t inner_begin = 0;
    int64_t inner_end = 0;
  };
  struct Phase {
    std::array<Axis, 3> axes;
    int64_t rows = 0;
    int64_t depth = 0;
    std::vector<ByteRun> runs;  // A window without padding consists of these.

    int64_t quads() const { return (depth + 3) / 4; }
  };
  // Each is the distance between two groups, two channels of a group or two columns of a group.
  struct WeightStrides {
    int64_t group;
    int64_t channel;
    int64_t column;
  };

  // The weights' layout must not be blocked.
  Int8Windows(const Conv& op, const Dims& x, const TensorDesc& weights);
  Int8Windows(const ConvTranspose& op, const Dims& x, const TensorDesc& weights);
  Int8Windows(const Matmul& op, const Dims& x, const TensorDesc& weights);

  // Returns the offset in the weights of each element along a phase's depth.
  std::vector<int64_t> DepthOffsets(const Phase& phase) const;
  // Returns a text that is equal for problems which order their weights alike.
  std::string Format() const;

  struct Source {
    const uint8_t* x;
    int64_t size;
    uint8_t flip;
    uint8_t zero;  // The padding holds this, which is unsigned already.
  };
  // Copies the rows [begin, end) of one group, and notes where each starts in the result. It may
  // write a vector past the last.
  void Copy(const Source& source, const Phase& phase, int64_t group, int64_t begin, int64_t end,
            uint8_t* rows, int64_t* y_offsets) const;

  std::vector<Phase> phases;
  int64_t batch = 1;
  int64_t groups = 1;
  // Each group has so many input channels and output columns.
  int64_t channels = 0;
  int64_t columns = 0;
  WeightStrides weight_strides{};
  int64_t x_batch_stride = 0;
  int64_t y_batch_stride = 0;
  int64_t x_group_stride = 0;
  int64_t y_group_stride = 0;
  // The groups of a matmul are its batch, and all have the same output channels.
  int64_t channel_group_stride = 0;
  Int8Loops loops = SimdInt8();

 private:
  // Sets what a convolution and a transposed one share, and returns axes without taps.
  std::array<Axis, 3> DescribeImages(const Axes& window);
  void AddPhase(std::array<Axis, 3> axes);
  void CopyPadded(const Source& source, const Phase& phase, int64_t start,
                  const std::array<int64_t, 3>& at, uint8_t* row) const;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_QUANTIZED_INT8_WINDOWS_H_
