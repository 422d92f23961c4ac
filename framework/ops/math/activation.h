// Activations and the other functions of one element. Each op takes x, and gives a result of the
// same shape and dtype. docs/ops.md gives the formulas.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_H_

#include <cstdint>
#include <limits>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {
namespace internal {

// The functions that kernels implement. Several ops may share one: relu6 and clip are both kClip.
enum class UnaryKind : uint8_t {
  kRelu,
  kLeakyRelu,
  kElu,
  kGeluErf,
  kGeluTanh,
  kSigmoid,
  kHardSigmoid,
  kSwish,
  kHardSwish,
  kMish,
  kSoftplus,
  kTanh,
  kExp,
  kLog,
  kSqrt,
  kAbs,
  kRound,
  kClip,
  kLinear,
  kErf,
  kFloor,
  kCeil,
  kSign,
  kSin,
  kCos,
  kFakeQuantize,
  // The kinds from here on are rare, so kernels call the C library for each element.
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kExpm1,
  kLog1p,
};
// The kinds below this number have SIMD implementations.
inline constexpr size_t kVectorisedKinds = static_cast<size_t>(UnaryKind::kTan);

// The form in which kernels see every activation. `alpha` and `beta` are the function's parameters,
// such as the bounds of kClip, or the factor and the addend of kLinear.
struct Unary {
  UnaryKind kind = UnaryKind::kRelu;
  double alpha = 0;
  double beta = 0;
};

// Adds the gradient of any activation to the graph.
void AddActivationGrad(const Op& op, GradBuilder& g);

// Declares the members of an op of one element. The arguments after the name initialise its Unary.
// This is a macro rather than a base class, so that the ops stay plain aggregates for designated
// initialisers.
#define OARLOCK_FUNCTION(name, ...)                          \
  static constexpr std::string_view kName = name;            \
  static TensorType Infer(const TensorType& x) { return x; } \
  internal::Unary Function() const {                         \
    using enum internal::UnaryKind;                          \
    return {__VA_ARGS__};                                    \
  }
// Declares the members of an op of one element that also has a gradient.
#define OARLOCK_ACTIVATION(name, ...)                         \
  OARLOCK_FUNCTION(name, __VA_ARGS__)                         \
  static constexpr std::string_view kGradName = name "_grad"; \
  void Grad(GradBuilder& g) const { internal::AddActivationGrad(*this, g); }

}  // namespace internal

// Computes max(x, 0).
struct Relu {
  OARLOCK_ACTIVATION("relu", kRelu)
};

// Clamps x to [0, 6].
struct Relu6 {
  OARLOCK_ACTIVATION("relu6", kClip, 0, 6)
};

// Gives x where x >= 0, and alpha * x elsewhere.
struct LeakyRelu {
  OARLOCK_ACTIVATION("leaky_relu", kLeakyRelu, alpha)
  double alpha = 0.01;
  void Attributes(AttributeVisitor& v) { v("alpha", alpha); }
};

// Gives x where x >= 0, and alpha * (exp(x) - 1) elsewhere.
struct Elu {
  OARLOCK_ACTIVATION("elu", kElu, alpha)
  double alpha = 1;
  void Attributes(AttributeVisitor& v) { v("alpha", alpha); }
};

// Computes x * (1 + erf(x / sqrt(2))) / 2.
struct Gelu {
  OARLOCK_ACTIVATION("gelu", approximate ? kGeluTanh : kGeluErf)
  bool approximate = false;  // If set, the tanh approximation replaces erf.
  void Attributes(AttributeVisitor& v) { v("approximate", approximate); }
};

// Computes 1 / (1 + exp(-x)).
struct Sigmoid {
  OARLOCK_ACTIVATION("sigmoid", kSigmoid)
};

// Clamps slope * x + offset to [0, 1].
struct HardSigmoid {
  OARLOCK_ACTIVATION("hard_sigmoid", kHardSigmoid, slope, offset)
  double slope = 0.2;
  double offset = 0.5;
  void Attributes(AttributeVisitor& v) {
    v("slope", slope);
    v("offset", offset);
  }
};

// Computes x * sigmoid(beta * x).
struct Swish {
  OARLOCK_ACTIVATION("swish", kSwish, beta)
  double beta = 1;
  void Attributes(AttributeVisitor& v) { v("beta", beta); }
};

// Computes x * clamp(x / 6 + 1 / 2, 0, 1).
struct HardSwish {
  OARLOCK_ACTIVATION("hard_swish", kHardSwish, 1.0 / 6, 0.5)
};

// Computes x * tanh(softplus(x)).
struct Mish {
  OARLOCK_ACTIVATION("mish", kMish)
};

// Computes log(1 + exp(beta * x)) / beta, and gives x itself where beta * x exceeds `threshold`.
struct Softplus {
  OARLOCK_ACTIVATION("softplus", kSoftplus, beta, threshold)
  double beta = 1;
  double threshold = std::numeric_limits<double>::infinity();  // Paddle and PyTorch have 20.
  void Attributes(AttributeVisitor& v) {
    v("beta", beta);
    v("threshold", threshold);
  }
};

// This op and those that follow, up to Atanh, compute the C function of the same name unless they
// say otherwise.
struct Tanh {
  OARLOCK_ACTIVATION("tanh", kTanh)
};

struct Exp {
  OARLOCK_ACTIVATION("exp", kExp)
};

struct Log {
  OARLOCK_ACTIVATION("log", kLog)
};

struct Sqrt {
  OARLOCK_ACTIVATION("sqrt", kSqrt)
};

struct Abs {
  OARLOCK_ACTIVATION("abs", kAbs)
};

// Rounds to the nearest integer, and halves to the even one.
struct Round {
  OARLOCK_ACTIVATION("round", kRound)
};

struct Erf {
  OARLOCK_ACTIVATION("erf", kErf)
};

struct Floor {
  OARLOCK_ACTIVATION("floor", kFloor)
};

struct Ceil {
  OARLOCK_ACTIVATION("ceil", kCeil)
};

// Gives -1, 0 or 1.
struct Sign {
  OARLOCK_ACTIVATION("sign", kSign)
};

struct Sin {
  OARLOCK_ACTIVATION("sin", kSin)
};

struct Cos {
  OARLOCK_ACTIVATION("cos", kCos)
};

struct Tan {
  OARLOCK_ACTIVATION("tan", kTan)
};

struct Asin {
  OARLOCK_ACTIVATION("asin", kAsin)
};

struct Acos {
  OARLOCK_ACTIVATION("acos", kAcos)
};

struct Atan {
  OARLOCK_ACTIVATION("atan", kAtan)
};

struct Sinh {
  OARLOCK_ACTIVATION("sinh", kSinh)
};

struct Cosh {
  OARLOCK_ACTIVATION("cosh", kCosh)
};

struct Asinh {
  OARLOCK_ACTIVATION("asinh", kAsinh)
};

struct Acosh {
  OARLOCK_ACTIVATION("acosh", kAcosh)
};

struct Atanh {
  OARLOCK_ACTIVATION("atanh", kAtanh)
};

// Clamps x to [min, max]. If min is above max, every result is max.
struct Clip {
  OARLOCK_ACTIVATION("clip", kClip, std::min(min, max), max)
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  void Attributes(AttributeVisitor& v) {
    v("min", min);
    v("max", max);
  }
};

// Computes scale * x + bias, or scale * (x + bias) if `bias_after_scale` is off.
struct Scale {
  OARLOCK_ACTIVATION("scale", kLinear, scale, bias_after_scale ? bias : bias* scale)
  double scale = 1;
  double bias = 0;
  bool bias_after_scale = true;
  void Attributes(AttributeVisitor& v) {
    v("scale", scale);
    v("bias", bias);
    v("bias_after_scale", bias_after_scale);
  }
};

namespace internal {

// Has the effect of a quantize to 8 bits followed by its dequantize: it rounds x to the nearest of
// 256 consecutive multiples of `scale`. Only a fusion pattern creates this op.
struct FakeQuantize {
  OARLOCK_FUNCTION("fused_rounding", kFakeQuantize, scale, lowest)
  double scale = 1;
  double lowest = 0;  // The smallest result is lowest * scale.
  void Attributes(AttributeVisitor& v) {
    v("scale", scale);
    v("lowest", lowest);
  }
};

// These compute exp(x) - 1 and log(1 + x), and are accurate near 0.
struct Expm1 {
  OARLOCK_FUNCTION("expm1", kExpm1)
};
struct Log1p {
  OARLOCK_FUNCTION("log1p", kLog1p)
};

#undef OARLOCK_ACTIVATION
#undef OARLOCK_FUNCTION

using ActivationOps =
    Family<Relu, Relu6, LeakyRelu, Elu, Gelu, Sigmoid, HardSigmoid, Swish, HardSwish, Mish,
           Softplus, Tanh, Exp, Log, Sqrt, Abs, Round, Erf, Clip, Scale, Floor, Ceil, Sign, Sin,
           Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Expm1, Log1p, FakeQuantize>;

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_H_
