// Functions of one element. docs/ops.md gives the formulas.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_H_

#include <cstdint>
#include <limits>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {
namespace internal {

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
  // The rest are rare, and come from the C library one element at a time.
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
};
inline constexpr size_t kVectorisedKinds = static_cast<size_t>(UnaryKind::kTan);

// The form in which kernels see every activation.
struct Unary {
  UnaryKind kind = UnaryKind::kRelu;
  double alpha = 0;
  double beta = 0;
};

void AddActivationGrad(const Op& op, GradBuilder& g);

// Static, so that the ops stay aggregates with no base, as designated initialisers need.
#define OARLOCK_FUNCTION(name, ...)                          \
  static constexpr std::string_view kName = name;            \
  static TensorType Infer(const TensorType& x) { return x; } \
  internal::Unary Function() const {                         \
    using enum internal::UnaryKind;                          \
    return {__VA_ARGS__};                                    \
  }
#define OARLOCK_ACTIVATION(name, ...)                         \
  OARLOCK_FUNCTION(name, __VA_ARGS__)                         \
  static constexpr std::string_view kGradName = name "_grad"; \
  void Grad(GradBuilder& g) const { internal::AddActivationGrad(*this, g); }

}  // namespace internal

struct Relu {
  OARLOCK_ACTIVATION("relu", kRelu)
};

struct Relu6 {
  OARLOCK_ACTIVATION("relu6", kClip, 0, 6)
};

struct LeakyRelu {
  OARLOCK_ACTIVATION("leaky_relu", kLeakyRelu, alpha)
  double alpha = 0.01;
  void Attributes(AttributeVisitor& v) { v("alpha", alpha); }
};

struct Elu {
  OARLOCK_ACTIVATION("elu", kElu, alpha)
  double alpha = 1;
  void Attributes(AttributeVisitor& v) { v("alpha", alpha); }
};

struct Gelu {
  OARLOCK_ACTIVATION("gelu", approximate ? kGeluTanh : kGeluErf)
  bool approximate = false;  // With tanh in place of erf.
  void Attributes(AttributeVisitor& v) { v("approximate", approximate); }
};

struct Sigmoid {
  OARLOCK_ACTIVATION("sigmoid", kSigmoid)
};

struct HardSigmoid {
  OARLOCK_ACTIVATION("hard_sigmoid", kHardSigmoid, slope, offset)
  double slope = 0.2;
  double offset = 0.5;
  void Attributes(AttributeVisitor& v) {
    v("slope", slope);
    v("offset", offset);
  }
};

struct Swish {
  OARLOCK_ACTIVATION("swish", kSwish, beta)
  double beta = 1;
  void Attributes(AttributeVisitor& v) { v("beta", beta); }
};

struct HardSwish {
  OARLOCK_ACTIVATION("hard_swish", kHardSwish, 1.0 / 6, 0.5)
};

struct Mish {
  OARLOCK_ACTIVATION("mish", kMish)
};

struct Softplus {
  OARLOCK_ACTIVATION("softplus", kSoftplus)
};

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

// Halves go to the even neighbour.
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

// If min is above max, every result is max.
struct Clip {
  OARLOCK_ACTIVATION("clip", kClip, std::min(min, max), max)
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  void Attributes(AttributeVisitor& v) {
    v("min", min);
    v("max", max);
  }
};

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

// What a quantize to 8 bits and its dequantize do together. Only a pattern makes it.
struct FakeQuantize {
  OARLOCK_FUNCTION("fused_rounding", kFakeQuantize, scale, lowest)
  double scale = 1;
  double lowest = 0;  // In steps of the scale.
  void Attributes(AttributeVisitor& v) {
    v("scale", scale);
    v("lowest", lowest);
  }
};

#undef OARLOCK_ACTIVATION
#undef OARLOCK_FUNCTION

using ActivationOps =
    Family<Relu, Relu6, LeakyRelu, Elu, Gelu, Sigmoid, HardSigmoid, Swish, HardSwish, Mish,
           Softplus, Tanh, Exp, Log, Sqrt, Abs, Round, Erf, Clip, Scale, Floor, Ceil, Sign, Sin,
           Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, FakeQuantize>;

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_ACTIVATION_H_
