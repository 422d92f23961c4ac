// Ops that scan the elements along one axis: arg_max and arg_min, cumulative sums and products, and
// top_k.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_CUMULATIVE_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_CUMULATIVE_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "oarlock/framework/ops/tensor/shape.h"

namespace oarlock {
namespace internal {

// The struct behind ArgMax and ArgMin.
template <bool largest>
struct ArgOp {
  static constexpr bool kLargest = largest;
  static constexpr std::string_view kName = largest ? "arg_max" : "arg_min";
  int axis = -1;
  bool keep_dims = false;
  bool last = false;  // If set, the last of equal values wins instead of the first.

  void Attributes(AttributeVisitor& v) {
    v("axis", axis);
    v("keep_dims", keep_dims);
    v("last", last);
  }
  // Kernels always keep the reduced axis, so dropping it becomes a Squeeze.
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

// The struct behind CumSum and CumProd.
template <bool product>
struct CumulativeOp {
  static constexpr bool kProduct = product;
  static constexpr std::string_view kName = product ? "cum_prod" : "cum_sum";
  int axis = -1;
  bool exclusive = false;  // If set, each element is left out of its own result.
  bool reverse = false;    // If set, the scan starts at the end of the axis.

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

// Takes x, and gives the logarithm of the running sum of exp(x) along `axis`, without overflow.
struct LogCumSumExp {
  static constexpr std::string_view kName = "log_cum_sum_exp";
  int axis = -1;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  TensorType Infer(const TensorType& x) const { return CumulativeOp<false>{axis}.Infer(x); }
};

}  // namespace internal

// These take x, and give the i64 index of its largest or smallest value along `axis`. A NaN wins,
// as in numpy.
using ArgMax = internal::ArgOp<true>;
using ArgMin = internal::ArgOp<false>;

// These take x, and give its running sum or product along `axis`, in the shape of x.
using CumSum = internal::CumulativeOp<false>;
using CumProd = internal::CumulativeOp<true>;

// Takes x. Gives its k largest or smallest values along `axis`, sorted, and their i64 indices.
// Equal values keep their order, and NaN counts as the largest value.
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
