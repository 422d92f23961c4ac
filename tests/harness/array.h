// Plain f64 arrays for reference implementations. They share no indexing code with the kernels.

#ifndef OARLOCK_TESTS_HARNESS_ARRAY_H_
#define OARLOCK_TESTS_HARNESS_ARRAY_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::test {

// A dense array of doubles in row-major order.
struct Array {
  Dims dims;
  std::vector<double> values;

  static Array Zeros(const Dims& dims);
  // Returns an array whose element at each index is `value(index)`.
  static Array Generate(const Dims& dims, const std::function<double(const Dims&)>& value);
  // Copies a tensor of any dtype and layout.
  static Array Of(const Tensor& tensor);

  // An axis of size 1 accepts any index, so reading an array broadcasts it.
  double operator()(const Dims& index) const { return values[Position(index)]; }
  double& operator()(const Dims& index) { return values[Position(index)]; }

  // Returns the same values, with leading dims of 1 added up to `rank`.
  Array WithRank(int rank) const;
  // Axis i of the result is axis order[i] of this array.
  Array Transposed(const Dims& order) const;
  // Converts to a tensor. Gaps between strides are filled with NaN bits, so that reading one shows,
  // and the padding of a blocked layout is filled with zeros.
  Tensor ToTensor(DType dtype, const Layout& layout) const;

 private:
  int64_t Position(const Dims& index) const;
};

// Visits each index in row-major order.
void ForEachIndex(const Dims& dims, const std::function<void(const Dims&)>& visit);

using Arrays = std::vector<Array>;
using ReferenceFunction = std::function<Array(const Arrays& inputs)>;

// These turn a function of one or two elements into a reference for a whole op. Broadcasting
// follows numpy's rules.
ReferenceFunction Elementwise(std::function<double(double)> function);
ReferenceFunction Broadcasting(std::function<double(double, double)> function);

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_HARNESS_ARRAY_H_
