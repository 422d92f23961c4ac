// Plain f64 arrays for references. They share no indexing code with the kernels.

#ifndef OARLOCK_TESTS_HARNESS_ARRAY_H_
#define OARLOCK_TESTS_HARNESS_ARRAY_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::test {

// Row-major.
struct Array {
  Dims dims;
  std::vector<double> values;

  static Array Zeros(const Dims& dims);
  // The value at each index is `value(index)`.
  static Array Generate(const Dims& dims, const std::function<double(const Dims&)>& value);
  static Array Of(const Tensor& tensor);

  // An axis of size 1 takes any index, so reading broadcasts.
  double operator()(const Dims& index) const { return values[Position(index)]; }
  double& operator()(const Dims& index) { return values[Position(index)]; }

  // The same values, with ones put before the dims.
  Array WithRank(int rank) const;
  // Axis i of the result is axis order[i].
  Array Transposed(const Dims& order) const;
  // Gaps in the layout are filled with NaN bits, and padding with zeros.
  Tensor ToTensor(DType dtype, const Layout& layout) const;

 private:
  int64_t Position(const Dims& index) const;
};

// Visits each index in row-major order.
void ForEachIndex(const Dims& dims, const std::function<void(const Dims&)>& visit);

using Arrays = std::vector<Array>;
using ReferenceFunction = std::function<Array(const Arrays& inputs)>;

// References for an op on each element, and on each pair under numpy's broadcasting.
ReferenceFunction Elementwise(std::function<double(double)> function);
ReferenceFunction Broadcasting(std::function<double(double, double)> function);

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_HARNESS_ARRAY_H_
