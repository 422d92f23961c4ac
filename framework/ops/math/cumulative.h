// Ops that go through each line along one axis in order.
#ifndef OARLOCK_FRAMEWORK_OPS_MATH_CUMULATIVE_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_CUMULATIVE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "oarlock/framework/ops/tensor/shape.h"

namespace oarlock {
namespace internal {

template <bool largest>
struct ArgOp {
  static constexpr bool kLargest = largest;
  static constexpr std::string_view kName = largest ? "arg_max" : "arg_min";
  int axis = -1;
  bool keep_dims = false;
  bool last = false;  // Of equal values, the last and not the first.

  void Attributes(AttributeVisitor& v) {
    v("axis", axis);
    v("keep_dims", keep_dims);
    v("last", last);
  }
  // Kernels keep the dims.
  std::optional<Value> Lower(LowerBuilder& b) const {
    if (keep_dims) return std::nullopt;
    return b.Add(Squeeze{{axis}}, {b.Add(ArgOp{axis, true, last}, {b.in(0)})});
  }
  TensorType Infer(const TensorType& x) const {
    Dims dims = x.dims;
    OARLOCK_ENFORCE(std::exchange(dims[NormalizeAxis(axis, x.rank())], 1) > 0, "the axis is empty");
    return {DType::kI64, dims};
  }
};

template <bool product>
struct CumulativeOp {
  static constexpr bool kProduct = product;
  static constexpr std::string_view kName = product ? "cum_prod" : "cum_sum";
  int axis = -1;
  bool exclusive = false;  // An element is left out of its own result.
  bool reverse = false;

  void Attributes(AttributeVisitor& v) {
    v("axis", axis);
    v("exclusive", exclusive);
    v("reverse", reverse);
  }
  TensorType Infer(const TensorType& x) const {
    NormalizeAxis(axis, x.rank());
    return x;
  }
};

}  // namespace internal

// The index of the extreme value, as i64. A NaN wins, as in numpy.
using ArgMax = internal::ArgOp<true>;
using ArgMin = internal::ArgOp<false>;

using CumSum = internal::CumulativeOp<false>;
using CumProd = internal::CumulativeOp<true>;

// Gives the k largest or smallest values in order, and their i64 indices. Of equal values the first
// comes first, and NaN is the largest.
struct TopK {
  static constexpr std::string_view kName = "top_k";
  static constexpr Arity kArity = {1, 1, 2};
  int64_t k = 1;
  int axis = -1;
  bool largest = true;

  void Attributes(AttributeVisitor& v) {
    v("k", k);
    v("axis", axis);
    v("largest", largest);
  }
  std::vector<TensorType> Infer(const Inputs& in) const {
    Dims dims = in[0].dims;
    const int64_t length = std::exchange(dims[NormalizeAxis(axis, dims.size())], k);
    OARLOCK_ENFORCE(k >= 0 && k <= length, "k is ", k, ", and the axis has ", length, " elements");
    return {{in[0].dtype, dims}, {DType::kI64, dims}};
  }
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_CUMULATIVE_H_
