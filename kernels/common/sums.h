// Provides Eigen views of raw memory, and long sums whose rounding error does not build up.

#ifndef OARLOCK_KERNELS_COMMON_SUMS_H_
#define OARLOCK_KERNELS_COMMON_SUMS_H_

#include <Eigen/Core>
#include <algorithm>
#include <cstdint>

#include "oarlock/framework/core/tensor.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal::kernels {

// Read and Write view `count` elements as a constant or a mutable Eigen array.
template <class T>
auto Read(const T* data, int64_t count) {
  return Eigen::Map<const Eigen::ArrayX<T>>(data, count);
}
template <class T>
auto Write(T* data, int64_t count) {
  return Eigen::Map<Eigen::ArrayX<T>>(data, count);
}
// These overloads view all the elements of a dense tensor, in memory order.
template <class T>
auto Read(const Tensor& tensor) {
  return Read(tensor.raw<T>(), tensor.size());
}
template <class T>
auto Write(Tensor& tensor) {
  return Write(tensor.mutable_raw<T>(), tensor.size());
}

// Sums an Eigen array expression. Short stretches are summed in the terms' own type, which is fast,
// and the stretches are added in f64.
template <class Terms>
double Total(const Terms& terms) {
  constexpr int64_t kStretch = 512;
  double total = 0;
  for (int64_t i = 0; i < terms.size(); i += kStretch)
    total += terms.segment(i, std::min<int64_t>(kStretch, terms.size() - i)).sum();
  return total;
}

// Holds `count` f64 sums in scratch memory. Each worker adds to its own copy, on separate cache
// lines.
class Totals {
 public:
  static int64_t Bytes(int threads, int64_t count) {
    return threads * AlignUp(count * sizeof(double));
  }

  Totals(double* memory, int threads, int64_t count)
      : memory_(memory), threads_(threads), count_(count) {
    for (int worker = 0; worker < threads; ++worker) Of(worker).setZero();
  }

  Eigen::Map<Eigen::ArrayXd> Of(int worker) const {
    const int64_t start = Bytes(worker, count_) / sizeof(double);
    return Write(memory_ + start, count_);
  }
  // Adds the workers' copies together. Call it only once, after the workers have finished.
  Eigen::Map<Eigen::ArrayXd> Sum() const {
    for (int worker = 1; worker < threads_; ++worker) Of(0) += Of(worker);
    return Of(0);
  }

 private:
  double* memory_;
  int threads_;
  int64_t count_;
};

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_SUMS_H_
