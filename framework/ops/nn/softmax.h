// Softmax, log-softmax and their gradient ops.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_SOFTMAX_H_
#define OARLOCK_FRAMEWORK_OPS_NN_SOFTMAX_H_

#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {
namespace internal {

// Normalises a softmax's axis. A scalar counts as a vector of one element, with axis 0 or -1.
inline int SoftmaxAxis(int axis, int rank) { return NormalizeAxis(axis, std::max(rank, 1)); }

// Takes the forward op's output and the upstream gradient, and gives the gradient of its input.
template <bool log>
struct SoftmaxGradOp {
  static constexpr bool kLog = log;
  static constexpr std::string_view kName = log ? "log_softmax_grad" : "softmax_grad";
  int axis = -1;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  TensorType Infer(const TensorType& y, const TensorType& dy) const {
    OARLOCK_ENFORCE(y == dy, "the output and its gradient must have one shape and dtype");
    SoftmaxAxis(axis, y.rank());
    return y;
  }
};

// Takes x, and gives exp(x) / sum(exp(x)) along `axis`, or the logarithm of that.
template <bool log>
struct SoftmaxOp {
  static constexpr bool kLog = log;
  static constexpr std::string_view kName = log ? "log_softmax" : "softmax";
  int axis = -1;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  TensorType Infer(const TensorType& x) const {
    SoftmaxAxis(axis, x.rank());
    return x;
  }
  void Grad(GradBuilder& g) const {
    g.Set(0, g.Add(SoftmaxGradOp<log>{axis}, {g.out(0), g.dout(0)}));
  }
};

}  // namespace internal

using Softmax = internal::SoftmaxOp<false>;
using LogSoftmax = internal::SoftmaxOp<true>;
using SoftmaxGrad = internal::SoftmaxGradOp<false>;
using LogSoftmaxGrad = internal::SoftmaxGradOp<true>;

namespace internal {

using SoftmaxOps = Family<Softmax, LogSoftmax>;
using SoftmaxGradOps = Family<SoftmaxGrad, LogSoftmaxGrad>;

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_SOFTMAX_H_
