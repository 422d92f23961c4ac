// Reductions over whole axes. Global pooling is one, over the spatial axes.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_REDUCE_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_REDUCE_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {
namespace internal {

enum class ReduceKind : uint8_t { kSum, kMean, kMax, kMin, kProd };

// The form in which kernels see them all.
struct Reduction {
  ReduceKind kind;
  Dims kept;  // The input's dims with 1 for each reduced axis.
};

TensorType InferReduce(const TensorType& x, const Dims& axes, bool keep_dims);
Dims KeptDims(const Dims& x, const Dims& axes);
Dims SpatialAxes(int rank);
void AddReduceGrad(const Reduction& reduction, GradBuilder& g);

template <ReduceKind kind>
struct ReduceOp {
  static constexpr std::string_view kName =
      std::to_array({"reduce_sum", "reduce_mean", "reduce_max", "reduce_min",
                     "reduce_prod"})[static_cast<size_t>(kind)];
  Dims axes;  // Empty means all.
  bool keep_dims = false;

  void Attributes(AttributeVisitor& v) {
    v("axes", axes);
    v("keep_dims", keep_dims);
  }
  TensorType Infer(const TensorType& x) const { return InferReduce(x, axes, keep_dims); }
  Reduction Describe(const Dims& x) const { return {kind, KeptDims(x, axes)}; }
  void Grad(GradBuilder& g) const { AddReduceGrad(Describe(g.inputs()[0].dims), g); }
};

template <ReduceKind kind>
struct GlobalPoolOp {
  static constexpr std::string_view kName =
      kind == ReduceKind::kMax ? "global_max_pool" : "global_avg_pool";
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v) { v("data_format", data_format); }
  static TensorType Infer(const TensorType& x) {
    return InferReduce(x, SpatialAxes(x.rank()), true);
  }
  static Reduction Describe(const Dims& x) { return {kind, KeptDims(x, SpatialAxes(x.size()))}; }
  static void Grad(GradBuilder& g) { AddReduceGrad(Describe(g.inputs()[0].dims), g); }
};

}  // namespace internal

using ReduceSum = internal::ReduceOp<internal::ReduceKind::kSum>;
using ReduceMean = internal::ReduceOp<internal::ReduceKind::kMean>;
using ReduceMax = internal::ReduceOp<internal::ReduceKind::kMax>;
using ReduceMin = internal::ReduceOp<internal::ReduceKind::kMin>;
using ReduceProd = internal::ReduceOp<internal::ReduceKind::kProd>;
using GlobalAvgPool = internal::GlobalPoolOp<internal::ReduceKind::kMean>;
using GlobalMaxPool = internal::GlobalPoolOp<internal::ReduceKind::kMax>;

// The gradient of a sum, in the layout of x. Takes x, and the upstream gradient with a 1 for each
// axis that was reduced.
struct ReduceSumGrad {
  static constexpr std::string_view kName = "reduce_sum_grad";

  static TensorType Infer(const TensorType& x, const TensorType& dy);
};

namespace internal {

using AxisReduceOps = Family<ReduceSum, ReduceMean, ReduceMax, ReduceMin, ReduceProd>;
using GlobalPoolOps = Family<GlobalAvgPool, GlobalMaxPool>;

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_REDUCE_H_
