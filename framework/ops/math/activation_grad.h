#ifndef OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_GRAD_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_GRAD_H_

#include <string_view>

#include "oarlock/framework/ops/math/activation.h"

namespace oarlock {

// "relu_grad" and so on. Takes the saved value and the upstream gradient. The saved value is the
// output of relu, relu6, clip, sigmoid, tanh, exp and sqrt, and the input of the others.
template <class Activation>
struct ActivationGrad {
  static constexpr std::string_view kName = Activation::kGradName;
  Activation forward;

  void Attributes(AttributeVisitor& v) { internal::VisitAttributes(forward, v); }
  static TensorType Infer(const TensorType& saved, const TensorType& dy) {
    internal::RequireUpstream(dy, saved);
    return saved;
  }
};

namespace internal {

// Then the input need not be kept, and the activation can join the op before it.
constexpr bool SavesOutput(UnaryKind kind) {
  using enum UnaryKind;
  return kind == kRelu || kind == kClip || kind == kSigmoid || kind == kTanh || kind == kExp ||
         kind == kSqrt;
}

template <class... Activations>
using GradsOf = Family<ActivationGrad<Activations>...>;

// The gradient of scale is a scale, and that of round, floor, ceil and sign is zero.
using ActivationGradOps = GradsOf<Relu, Relu6, LeakyRelu, Elu, Gelu, Sigmoid, HardSigmoid, Swish,
                                  HardSwish, Mish, Softplus, Tanh, Exp, Log, Sqrt, Abs, Erf, Clip,
                                  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh>;

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_GRAD_H_
