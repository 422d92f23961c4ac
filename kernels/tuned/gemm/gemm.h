#ifndef OARLOCK_KERNELS_TUNED_GEMM_GEMM_H_
#define OARLOCK_KERNELS_TUNED_GEMM_GEMM_H_

#include <vector>

#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/kernels/tuned/gemm/schedule.h"

namespace oarlock::internal::kernels::tuned {

// Rows times packed weights, into a dense result.
class Gemm {
 public:
  // A row is an equal run at each of `taps`. `row_floats` is what it adds to the data in cache.
  Gemm(const Panels& panels, std::vector<int64_t> taps, int64_t rows, int64_t row_floats,
       int threads, int64_t step = 1);

  // Where the rows [begin, end) lie. A worker asks once for rows that it uses several times.
  using Source = FunctionRef<Rows(int64_t begin, int64_t end, int worker)>;
  // Called on each part of the result that is done, as EpilogueRunner::Rest is.
  using Done = FunctionRef<void(int64_t begin, int64_t count, int64_t rows, int64_t stride)>;

  struct Result {
    float* data;
    int64_t rows;
    int64_t stride;
    RegisterEpilogue tail;
  };
  void Run(Source source, const float* weights, const Result& y, Done done) const;

  // The most that a Source is asked for.
  int64_t most_rows() const { return schedule_.most_rows(); }
  // Whether each element of the result is written once.
  static bool OnePass(const Panels& panels);

 private:
  // Takes a long panel in parts, which stay in cache and keep the sums from drifting.
  void Multiply(const Product& whole, int64_t width) const;

  Panels panels_;
  std::vector<int64_t> taps_;
  int64_t parts_;
  Schedule schedule_;
};

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_GEMM_GEMM_H_
