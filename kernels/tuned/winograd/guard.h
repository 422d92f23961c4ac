// The guard keeps Winograd's method away from data on which its rounding would show.
//
// The transforms mix all the pixels of a tile, and the mix cancels only up to rounding. So an
// output carries the rounding error of the largest pixel of its tile, even of one outside its
// window. The guard leaves a call to the op's next kernel wherever that error would be noticeable.
//
//   once for constant weights, and otherwise on each call:
//     refuse weights that are whole numbers, mostly zero, huge or not finite
//     gain[channel] = the channel's largest |weight|, relative to the largest of its group
//   on each call, for each image and each map (a set of groups of channels):
//     size[pixel] = max over the map's channels of |x[pixel, channel]| * gain[channel]
//     refuse if a size is huge or not finite
//     accept if the largest size is at most 64 times the smallest
//     for each window:
//       refuse if max(size within reach of the window) > 64 * max(size in the window)
//
// The sizes lie in scratch memory as [map, image, row, column]. Along each axis, the last test
// compares these two ranges:
//
//            |<- reach ->|<- window ->|<- reach ->|
//   sizes  . | .  .  .   |  .  .  .   |  .  .  .  | .
//            |<---- may share a tile with it ---->|

#ifndef OARLOCK_KERNELS_TUNED_WINOGRAD_GUARD_H_
#define OARLOCK_KERNELS_TUNED_WINOGRAD_GUARD_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/kernels/tuned/conv/prologue.h"
#include "oarlock/kernels/tuned/microkernels.h"

namespace oarlock::internal::kernels::tuned {

inline constexpr std::string_view kEmptyWindows =
    "a window may lie wholly in the padding, and would take the rounding of its neighbours";

// Tests that no window of a channels-last batch can share a tile with a pixel that is far larger
// than all of the window's own pixels.
class DynamicRangeTest {
 public:
  // A tile extends at most `reach` taps past either end of a window. The data consists of `parts`,
  // and goes through `prologue` if there is one. Groups are tested separately, and data with
  // several groups must have a single part.
  DynamicRangeTest(const Image& image, int64_t batch, int64_t groups, int64_t reach,
                   std::vector<Part> parts, std::optional<PrologueRunner> prologue = std::nullopt);

  // Returns whether a window may lie wholly in the padding. No data could pass then, and the test
  // must not be run.
  bool HasEmptyWindows() const;

  int64_t ScratchBytes(int threads) const;
  // Returns whether the data of this call passes. `gains` has one value for each channel.
  bool operator()(ExecutionContext& c, const float* gains) const;

 private:
  int64_t pixels() const { return batch_ * image_.h.input * image_.w.input; }
  int64_t maps() const { return image_.channels / map_width_; }
  int64_t piece_pixels() const;
  void MeasurePixels(ExecutionContext& c, const float* gains, float* sizes) const;
  bool EveryWindowHolds(const float* sizes) const;

  Image image_;
  int64_t batch_;
  // This many channels make up one map of sizes.
  int64_t map_width_;
  int64_t reach_;
  std::vector<Part> parts_;
  std::optional<PrologueRunner> prologue_;
};

// Makes the Winograd kernel `prepared` conditional on the test of its data and on the checks of its
// weights, or declines if it is already known to fail. The weights have `groups` groups, and are
// those of a transposed convolution if `transposed` is set.
Prepared GuardWinograd(Prepared prepared, const DynamicRangeTest& range_test, int64_t groups,
                       bool transposed, const PrepareContext& p);

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_WINOGRAD_GUARD_H_
