// Reductions over whole axes, including global pooling, which reduces the spatial axes.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_REDUCE_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_REDUCE_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {
namespace internal {

enum class ReduceKind : uint8_t { kSum, kMean, kMax, kMin, kProd };

// The form in which kernels see every op in this file.
struct Reduction {
  ReduceKind kind;
  Dims kept;  // These are the input's dims, with 1 for each reduced axis.
};

// Returns the type of x reduced over `axes`, or over all axes if that list is empty.
TensorType InferReduce(const TensorType& x, const Dims& axes, bool keep_dims);
// Returns the dims `x` with 1 for each of `axes`, or for all axes if that list is empty.
Dims KeptDims(const Dims& x, const Dims& axes);
// Returns the axes from 2 on. Throws if there are none.
Dims SpatialAxes(int rank);
void AddReduceGrad(const Reduction& reduction, GradBuilder& g);

// The struct behind ReduceSum and the other reductions over given axes.
template <ReduceKind kind>
struct ReduceOp {
  static constexpr std::string_view kName =
      std::to_array({"reduce_sum", "reduce_mean", "reduce_max", "reduce_min",
                     "reduce_prod"})[static_cast<size_t>(kind)];
  Dims axes;               // An empty list means all axes.
  bool keep_dims = false;  // If set, the reduced axes remain, with size 1.

  void Attributes(AttributeVisitor& v) {
    v("axes", axes);
    v("keep_dims", keep_dims);
  }
  TensorType Infer(const TensorType& x) const { return InferReduce(x, axes, keep_dims); }
  Reduction Describe(const Dims& x) const { return {kind, KeptDims(x, axes)}; }
  void Grad(GradBuilder& g) const { AddReduceGrad(Describe(g.inputs()[0].dims), g); }
};

// The struct behind GlobalAvgPool and GlobalMaxPool.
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

// Each takes x, and reduces it over `axes`.
using ReduceSum = internal::ReduceOp<internal::ReduceKind::kSum>;
using ReduceMean = internal::ReduceOp<internal::ReduceKind::kMean>;
using ReduceMax = internal::ReduceOp<internal::ReduceKind::kMax>;
using ReduceMin = internal::ReduceOp<internal::ReduceKind::kMin>;
using ReduceProd = internal::ReduceOp<internal::ReduceKind::kProd>;
// Each takes x [N, C, spatial...], and gives [N, C, 1...].
using GlobalAvgPool = internal::GlobalPoolOp<internal::ReduceKind::kMean>;
using GlobalMaxPool = internal::GlobalPoolOp<internal::ReduceKind::kMax>;

// Computes the gradient of a sum, by broadcasting the upstream gradient to the shape and layout of
// x. Takes x, and the upstream gradient with a dim of 1 for each reduced axis.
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
