// Long sums that do not drift.

#ifndef OARLOCK_KERNELS_COMMON_SUMS_H_
#define OARLOCK_KERNELS_COMMON_SUMS_H_

#include <Eigen/Core>
#include <algorithm>
#include <cstdint>

#include "oarlock/framework/core/tensor.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal::kernels {

template <class T>
auto Read(const T* data, int64_t count) {
  return Eigen::Map<const Eigen::ArrayX<T>>(data, count);
}
template <class T>
auto Write(T* data, int64_t count) {
  return Eigen::Map<Eigen::ArrayX<T>>(data, count);
}
// A dense tensor, as it lies.
template <class T>
auto Read(const Tensor& tensor) {
  return Read(tensor.raw<T>(), tensor.size());
}
template <class T>
auto Write(Tensor& tensor) {
  return Write(tensor.mutable_raw<T>(), tensor.size());
}

// In stretches, which are added in f64.
template <class Terms>
double Total(const Terms& terms) {
  constexpr int64_t kStretch = 512;
  double total = 0;
  for (int64_t i = 0; i < terms.size(); i += kStretch)
    total += terms.segment(i, std::min<int64_t>(kStretch, terms.size() - i)).sum();
  return total;
}

// `count` sums in scratch memory, to which each worker adds apart from the others.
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
  // To be called once, when the workers are done.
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
