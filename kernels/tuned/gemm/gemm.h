// The blocked, multithreaded matrix product that the tuned kernels share. The weights are packed
// into panels beforehand. The rows of the left operand are read in place and never packed.
//
//   parallel for each block of rows and range of panels:     (Schedule; sized for the L2 cache)
//     locate the rows, unless this worker already has them
//     for each slice of the block's rows:                    (sized for the L1 cache)
//       for each panel:
//         for each part of the depth:                        (usually there is only one)
//           for each register tile of rows:                  (simd_gemm.cc)
//             y[tile, panel] += a[tile, part] x panel[part]
//       report the slice as done
//
//         a                 packed weights                y
//   +-----------+     +-------+-------+-------+     +-----+-----+-----+
//   | tile      |     | panel | panel | panel |     | sums|     |     |
//   +-----------+  x  |   0   |   1   |   2   |  =  +-----+-----+-----+
//   | tile      |     |       |       |       |     |     |     |     |
//   +-----------+     +-------+-------+-------+     +-----+-----+-----+
//
// panels.h shows the format of a panel. If it is stored in 16 bits, each part is first widened into
// the worker's scratch memory. A product of few rows uses each weight too seldom for any of this to
// pay, and streams the panels through registers instead (simd_gemv.cc).

#ifndef OARLOCK_KERNELS_TUNED_GEMM_GEMM_H_
#define OARLOCK_KERNELS_TUNED_GEMM_GEMM_H_

#include <vector>

#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"

namespace oarlock::internal::kernels::tuned {

// Multiplies rows by packed weights into a row-major result.
class Gemm {
 public:
  // A row consists of one run of equal length at each offset in `taps`. `row_floats` is how much
  // each row adds to the working set in cache. Blocks are multiples of `step` rows.
  Gemm(const Panels& panels, std::vector<int64_t> taps, int64_t rows, int64_t row_floats,
       int threads, int64_t step = 1);

  // Returns where the rows [begin, end) lie. A worker that uses the same rows for several tasks in
  // a row asks only once.
  using Source = FunctionRef<Rows(int64_t begin, int64_t end, int worker)>;
  // This is called on each finished part of the result, with the arguments of
  // EpilogueRunner::ApplyRest.
  using Done = FunctionRef<void(int64_t begin, int64_t count, int64_t rows, int64_t stride)>;

  struct Result {
    float* data;
    int64_t rows;
    int64_t stride;
    RegisterEpilogue epilogue;
  };
  // `scratch` must have scratch_bytes().
  void Run(Source source, const float* weights, const Result& y, Done done,
           float* scratch = nullptr) const;
  // Does the same for dense rows that lie at `a`, and has a faster way if they are few.
  void RunOnRows(const float* a, const float* weights, const Result& y, Done done,
                 float* scratch = nullptr) const;
  int64_t scratch_bytes() const { return threads_ * widened_floats_ * sizeof(float); }

  // A Source is never asked for more rows than this at once.
  int64_t max_rows() const { return schedule_.max_rows(); }
  // Returns whether the depth is taken in one part, so that each element of the result is written
  // once.
  bool one_pass() const { return parts_ == 1; }

 private:
  // Calls the microkernel on a panel of `width` columns. A deep panel is taken in parts, which stay
  // in cache and keep the sums from drifting.
  void Multiply(const GemmArgs& whole, int64_t width, float* widened) const;

  Panels panels_;
  std::vector<int64_t> taps_;
  int64_t parts_;
  int threads_;
  int64_t widened_floats_;  // Each worker needs so much scratch memory.
  Schedule schedule_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_GEMM_GEMM_H_
