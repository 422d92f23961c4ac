// The gradient ops of the activations.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_GRAD_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_GRAD_H_

#include <string_view>

#include "oarlock/framework/ops/math/activation.h"

namespace oarlock {

// Computes the gradient of an activation's input, under a name such as "relu_grad". Takes a value
// saved from the forward pass, and the upstream gradient. The saved value is the output for relu,
// relu6, clip, sigmoid, tanh, exp and sqrt, and the input for the others.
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

// Returns whether the gradient is computed from the activation's output. If so, its input need not
// be kept, and the activation can be fused into the op before it.
constexpr bool SavesOutput(UnaryKind kind) {
  using enum UnaryKind;
  return kind == kRelu || kind == kClip || kind == kSigmoid || kind == kTanh || kind == kExp ||
         kind == kSqrt;
}

template <class... Activations>
using GradsOf = Family<ActivationGrad<Activations>...>;

// Some activations need no gradient op: the gradient of scale is another scale, and that of round,
// floor, ceil and sign is zero.
using ActivationGradOps = GradsOf<Relu, Relu6, LeakyRelu, Elu, Gelu, Sigmoid, HardSigmoid, Swish,
                                  HardSwish, Mish, Softplus, Tanh, Exp, Log, Sqrt, Abs, Erf, Clip,
                                  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh>;

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_GRAD_H_
