// Winograd's transforms mix all the pixels of a tile, and the mix cancels only up to rounding. So
// an output carries the rounding error of the largest pixel of its tile, even one outside its
// window. The tests here leave a call to the next kernel wherever that error would be noticeable.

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

// Tests whether a channels-last batch is even: no window lies in a tile with a pixel that is far
// larger than all of the window's own. A pixel's size is the largest of its channels, each times a
// gain that says how much the weights make of that channel.
class EvennessTest {
 public:
  // A tile reaches at most `reach` taps past either end of a window. The data is in `parts`, and
  // goes through `prefix` if there is one. Several `groups` are tested apart, and have one part.
  EvennessTest(const Image& image, int64_t batch, int64_t groups, int64_t reach,
               std::vector<Part> parts, std::optional<PrologueRunner> prefix = std::nullopt);

  // Whether a window may lie wholly in the padding. No data is even then, and the test must not be
  // used.
  bool HasEmptyWindows() const;

  int64_t ScratchBytes(int threads) const;
  bool operator()(ExecutionContext& c, const float* gains) const;

 private:
  int64_t pixels() const { return batch_ * image_.h.input * image_.w.input; }
  int64_t maps() const { return image_.channels / map_width_; }
  int64_t piece_pixels() const;
  void MeasurePixels(ExecutionContext& c, const float* gains, float* sizes) const;
  bool EveryWindowHolds(const float* sizes) const;

  Image image_;
  int64_t batch_;
  int64_t map_width_;  // The channels that make up one map of sizes.
  int64_t reach_;
  std::vector<Part> parts_;
  std::optional<PrologueRunner> prefix_;
};

// Makes `prepared`, a Winograd convolution by input 1, depend on that test and on its weights.
// Those have `groups` groups, and are a conv-transpose's if `transposed`.
Prepared GuardWinograd(Prepared prepared, const EvennessTest& is_even, int64_t groups,
                       bool transposed, const PrepareContext& p);

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_WINOGRAD_GUARD_H_
