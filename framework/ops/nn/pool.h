// Max pooling, average pooling and their gradient ops. Global pooling is in math/reduce.h.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_POOL_H_
#define OARLOCK_FRAMEWORK_OPS_NN_POOL_H_

#include <string_view>

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/family.h"
#include "oarlock/framework/ops/nn/window.h"

namespace oarlock {

// Takes x [N, C, spatial...] with 1 to 3 spatial axes, and gives the maximum of each window. The
// strides, pads and dilations are as in Conv. `ceil_mode` rounds the number of windows up.
struct MaxPool {
  static constexpr std::string_view kName = "max_pool";
  Dims kernel;
  Dims strides;
  Dims pads;
  Dims dilations;
  bool ceil_mode = false;
  AutoPad auto_pad = AutoPad::kNone;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& x) const;
  void Grad(GradBuilder& g) const;
};

// Works like MaxPool, but gives the mean of each window.
struct AvgPool {
  static constexpr std::string_view kName = "avg_pool";
  Dims kernel;
  Dims strides;
  Dims pads;
  Dims dilations;
  bool ceil_mode = false;
  // If set, padding counts towards the divisor. The extra padding that ceil_mode adds never does.
  bool count_include_pad = false;
  AutoPad auto_pad = AutoPad::kNone;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& x) const;
  void Grad(GradBuilder& g) const;
};

// Takes x and the upstream gradient of a pooling op, and gives the gradient of x. If several values
// in a window are the maximum, the first gets the gradient.
template <class Pool>
struct PoolGrad {
  static constexpr std::string_view kName =
      std::is_same_v<Pool, MaxPool> ? "max_pool_grad" : "avg_pool_grad";
  Pool forward;

  void Attributes(AttributeVisitor& v) { forward.Attributes(v); }
  std::vector<Value> Lower(LowerBuilder& b) const {
    return internal::LowerDataFormat(*this, b, {0, 1});
  }
  TensorType Infer(const TensorType& x, const TensorType& dy) const {
    internal::RequireUpstream(dy, forward.Infer(x));
    return x;
  }
};

namespace internal {

// Takes x, and gives the position of each window's first maximum as an i64 index into its image's
// channel, in row-major order. A NaN is a maximum. A window wholly in the padding gives -1.
struct MaxPoolIndices {
  static constexpr std::string_view kName = "max_pool_indices";
  MaxPool pool;

  void Attributes(AttributeVisitor& v) { pool.Attributes(v); }
  std::vector<Value> Lower(LowerBuilder& b) const { return LowerDataFormat(*this, b); }
  TensorType Infer(const TensorType& x) const { return {DType::kI64, pool.Infer(x).dims}; }
};

using PoolOps = Family<MaxPool, AvgPool>;
using PoolGradOps = Family<PoolGrad<MaxPool>, PoolGrad<AvgPool>>;

// The form in which kernels see both MaxPool and AvgPool.
struct Pooling {
  Window window;
  bool max = false;
  bool count_include_pad = false;
};
Pooling PoolingOf(const MaxPool& op, const Dims& x);
Pooling PoolingOf(const AvgPool& op, const Dims& x);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_POOL_H_
