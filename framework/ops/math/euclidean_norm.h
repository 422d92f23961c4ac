// The reduction to the square root of a sum of squares.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_EUCLIDEAN_NORM_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_EUCLIDEAN_NORM_H_

#include <string_view>

#include "oarlock/framework/ops/math/reduce.h"

namespace oarlock::internal {

// Reduces f32 over `axes`, as ReduceSum does. The squares are summed in f64, where they neither
// overflow nor vanish.
struct EuclideanNorm {
  static constexpr std::string_view kName = "euclidean_norm";
  Dims axes;
  bool keep_dims = false;

  void Attributes(AttributeVisitor& v) {
    v("axes", axes);
    v("keep_dims", keep_dims);
  }
  TensorType Infer(const TensorType& x) const { return InferReduce(x, axes, keep_dims); }
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_EUCLIDEAN_NORM_H_
