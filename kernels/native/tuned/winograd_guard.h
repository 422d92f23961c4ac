// Winograd's transforms mix all the pixels of a tile, and the mix cancels only up to rounding. So
// an output carries the rounding error of the largest pixel of its tile, even one outside its
// window. The tests here leave a call to the next kernel wherever that error would be noticeable.

#ifndef OARLOCK_KERNELS_NATIVE_TUNED_WINOGRAD_GUARD_H_
#define OARLOCK_KERNELS_NATIVE_TUNED_WINOGRAD_GUARD_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/kernels/native/tuned/loops.h"
#include "oarlock/kernels/native/tuned/prefix.h"

namespace oarlock::internal::native {

// The transforms neither overflow nor meet a NaN if the data and the weights are in this range.
inline constexpr ValueRange kTransformable = ValueRange::UpTo(1e15F);

inline constexpr std::string_view kEmptyWindows =
    "a window may lie wholly in the padding, and would take the rounding of its neighbours";

// Tests whether a channels-last batch is even: no window lies in a tile with a pixel that is far
// larger than all of the window's own. A pixel's size is that of its largest channel.
class EvennessTest {
 public:
  // A tile reaches at most `reach` taps past either end of a window. The data is in `parts`, and
  // goes through `prefix` if there is one.
  EvennessTest(const Image& image, int64_t batch, int64_t reach, std::vector<Part> parts,
               std::optional<Prefix> prefix = std::nullopt);

  // Whether a window may lie wholly in the padding. No data is even then, and the test must not be
  // used.
  bool HasEmptyWindows() const;

  int64_t ScratchBytes(int threads) const;
  bool operator()(ExecutionContext& c) const;

 private:
  int64_t pixels() const { return batch_ * image_.h.input * image_.w.input; }
  int64_t piece_floats() const;
  void MeasurePixels(ExecutionContext& c, float* sizes) const;
  bool EveryWindowHolds(const float* sizes) const;

  Image image_;
  int64_t batch_;
  int64_t reach_;
  std::vector<Part> parts_;
  std::optional<Prefix> prefix_;
};

// Makes `prepared`, a Winograd convolution by input 1, depend on that test and on its weights.
Prepared GuardWinograd(Prepared prepared, const EvennessTest& is_even, const PrepareContext& p);

}  // namespace oarlock::internal::native

#endif  // OARLOCK_KERNELS_NATIVE_TUNED_WINOGRAD_GUARD_H_
