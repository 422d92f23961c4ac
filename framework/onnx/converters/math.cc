// Converts the elementwise ops: arithmetic, activations, and logic.

#include <limits>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Converts an op of two operands. Before opset 7 these have an `axis`, which means what Paddle's
// does.
template <class T>
Value Binary(ImportedNode& n) {
  return n(T{n.Get("axis", -1)}, n.in(0), n.in(1));
}

// Combines any number of inputs with the binary op T, from left to right.
template <class T>
Value FoldInputs(ImportedNode& n) {
  Value result = n.in(0);
  for (size_t i = 1; i < n.num_inputs(); ++i) result = n(T{}, result, n.in(i));
  return result;
}

// Converts a rounding op, which leaves integers as they are.
template <class T>
Value RoundIfFloat(ImportedNode& n) {
  return IsFloat(n.dtype()) ? Plain<T>(n) : n.in(0);
}

// From opset 11 on the bounds are inputs. Constant float bounds become a Clip, and others a Max and
// a Min.
Value ConvertClip(ImportedNode& n) {
  if (n.opset() < 11) {
    constexpr double kMax = std::numeric_limits<float>::max();
    return n(Clip{n.Get("min", -kMax), n.Get("max", kMax)}, n.in(0));
  }
  Clip clip;
  bool constant = IsFloat(n.dtype());
  for (const size_t i : {1, 2}) {
    if (!n.has(i)) continue;
    const Tensor* bound = n.constant(i);
    constant = constant && bound != nullptr && bound->size() == 1;
    if (constant) (i == 1 ? clip.min : clip.max) = LoadAsDouble(bound->dtype(), bound->raw());
  }
  if (constant) return n(clip, n.in(0));
  const Value low = n.has(1) ? n(Max{}, n.in(0), n.Reshaped(n.in(1), {})) : n.in(0);
  return n.has(2) ? n(Min{}, low, n.Reshaped(n.in(2), {})) : low;
}

Value ConvertGelu(ImportedNode& n) {
  return n(Gelu{n.Choice("approximate", {"none", "tanh"}) == "tanh"}, n.in(0));
}

// Returns a dtype that holds both the base and the exponent. Rounding the exponent could change
// whether it is odd or whole, and so the sign of the result.
DType PowDType(const ImportedNode& n) {
  const DType base = n.dtype(0);
  const DType exponent = n.dtype(1);
  if (base == exponent) return base;
  if (!IsFloat(base) && !IsFloat(exponent)) return exponent == DType::kU64 ? exponent : DType::kI64;
  if (!IsFloat(base) || base == DType::kF64) return DType::kF64;
  if (exponent == DType::kF32 || SizeOf(exponent) <= 2) return DType::kF32;
  const Tensor* known = n.constant(1);
  if (known == nullptr || known->size() != 1) return DType::kF64;
  const double value = LoadAsDouble(exponent, known->raw());
  return std::abs(value) <= 0x1p24 && static_cast<float>(value) == value ? DType::kF32
                                                                         : DType::kF64;
}

Value ConvertPow(ImportedNode& n) {
  const DType dtype = PowDType(n);
  const Value exponent = n.As(dtype, n.in(1));
  const Value power = n(Pow{n.Get("axis", -1)}, n.As(dtype, n.in(0)), exponent);
  if (IsFloat(n.dtype()) || !IsFloat(dtype)) return n.As(n.dtype(), power);
  // For an integer base, a float power that is one ulp too small would be truncated to the wrong
  // integer. So whole exponents are computed in integers, wherever the result fits.
  const Value whole = n(Floor{}, n(Clip{0, 64}, exponent));
  const Value exact = n(Pow{}, n.in(0), n.As(n.dtype(), whole));
  const Value limit = n.Like(power, n.dtype() == DType::kI64 ? 0x1p53 : 0x1p31 - 1);
  const Value fits =
      n(BitwiseAnd{}, n(Equal{}, whole, exponent), n(Less{}, n(Abs{}, power), limit));
  return n(Where{}, fits, exact, n.As(n.dtype(), power));
}

// Below 0, Celu is alpha (exp(x / alpha) - 1). It is built from Elu, which computes that difference
// without cancellation.
Value ConvertCelu(ImportedNode& n) {
  const double alpha = n.Get("alpha", 1.0);
  const Value x = n.in(0);
  if (alpha == 1) return n(Elu{1}, x);
  const Value z = n(Div{}, n(Clip{.max = 0}, x), n.Like(x, std::abs(alpha)));
  Value below = n(Elu{std::abs(alpha)}, z);
  if (alpha < 0) below = n(Mul{}, below, n(Exp{}, Times(n, z, -1)));
  return n(Where{}, n(Less{}, x, n.Like(x, 0)), below, x);
}

Value ConvertShrink(ImportedNode& n) {
  const Value x = IsFloat(n.dtype()) ? n.in(0) : n.As(DType::kF64, n.in(0));
  const double bound = n.Get("lambd", 0.5);
  const Value bias = n.Like(x, n.Get("bias", 0.0));
  const Value rest = n(Where{}, n(Greater{}, x, n.Like(x, bound)), n(Sub{}, x, bias), n.Like(x, 0));
  return n.As(n.dtype(), n(Where{}, n(Less{}, x, n.Like(x, -bound)), n(Add{}, x, bias), rest));
}

Value ConvertThresholdedRelu(ImportedNode& n) {
  const Value x = n.in(0);
  return n(Where{}, n(Greater{}, x, n.Like(x, n.Get("alpha", 1.0))), x, n.Like(x, 0));
}

Value ConvertMean(ImportedNode& n) {
  return Times(n, FoldInputs<Add>(n), 1.0 / static_cast<double>(n.num_inputs()));
}

// Before opset 7, a vector of slopes runs along the channels instead of the last axis.
Value ConvertPrelu(ImportedNode& n) {
  const bool per_channel = n.opset() < 7 && n.rank(1) == 1 && n.dim(1, 0) > 1 && n.rank() > 1;
  return n(Prelu{per_channel ? PreluMode::kChannel : PreluMode::kBroadcast}, n.in(0), n.in(1));
}

Value ConvertSelu(ImportedNode& n) {
  return Times(n, n(Elu{n.Get("alpha", 1.6732632423543772)}, n.in(0)),
               n.Get("gamma", 1.0507009873554805));
}

// Returns input 0 in a dtype that ops can compute in.
Value Computable(ImportedNode& n) {
  return IsStorageType(n.dtype()) ? n.As(DType::kF32, n.in(0)) : n.in(0);
}

Value ConvertIsNan(ImportedNode& n) {
  const Value x = Computable(n);
  return n(NotEqual{}, x, x);
}

Value ConvertIsInf(ImportedNode& n) {
  const Value x = Computable(n);
  // A sign that is not to be detected is compared with NaN, which equals nothing.
  const auto is = [&](std::string_view attribute, double value) {
    return n(Equal{}, x, n.Like(x, n.Get(attribute, true) ? value : std::nan("")));
  };
  return n(BitwiseOr{}, is("detect_positive", kInfinity), is("detect_negative", -kInfinity));
}

Value ConvertShift(ImportedNode& n) {
  const bool left = n.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? Binary<ShiftLeft>(n) : Binary<ShiftRight>(n);
}

// Returns the gate's activation times input 1.
Value Gated(ImportedNode& n, Value gate) {
  OARLOCK_ENFORCE(n.dims(0) == n.dims(1), "the inputs must have one shape");
  return n(Mul{}, gate, n.in(1));
}
Value ConvertSwiGlu(ImportedNode& n) { return Gated(n, n(Swish{n.Get("alpha", 1.0)}, n.in(0))); }
Value ConvertGeGlu(ImportedNode& n) { return Gated(n, ConvertGelu(n)); }

Value ConvertSoftsign(ImportedNode& n) {
  return n(Div{}, n.in(0), n(Scale{.bias = 1}, n(Abs{}, n.in(0))));
}

}  // namespace

Converters MathConverters() {
  return {
      {"Abs", [](ImportedNode& n) { return IsUnsigned(n.dtype()) ? n.in(0) : Plain<Abs>(n); }},
      {"Acos", Plain<Acos>},
      {"Acosh", Plain<Acosh>},
      {"Add", Binary<Add>},
      {"And", Binary<BitwiseAnd>},
      {"Asin", Plain<Asin>},
      {"Asinh", Plain<Asinh>},
      {"Atan", Plain<Atan>},
      {"Atanh", Plain<Atanh>},
      {"BitShift", ConvertShift},
      {"BitwiseAnd", Binary<BitwiseAnd>},
      {"BitwiseNot",
       [](ImportedNode& n) {
         return n(BitwiseXor{}, n.in(0), n.As(n.dtype(), n.Scalar(DType::kI64, -1)));
       }},
      {"BitwiseOr", Binary<BitwiseOr>},
      {"BitwiseXor", Binary<BitwiseXor>},
      {"Ceil", RoundIfFloat<Ceil>},
      {"Celu", InF32<ConvertCelu>},
      {"Clip", ConvertClip},
      {"Cos", Plain<Cos>},
      {"Cosh", Plain<Cosh>},
      {"Div", Binary<Div>},

      {"Elu", [](ImportedNode& n) { return n(Elu{n.Get("alpha", 1.0)}, n.in(0)); }},
      {"Equal", Binary<Equal>},
      {"Erf", Plain<Erf>},
      {"Exp", Plain<Exp>},
      {"Expm1", Plain<Expm1>},
      {"Floor", RoundIfFloat<Floor>},
      {"GeGLU", InF32<ConvertGeGlu>},
      {"Gelu", ConvertGelu},
      {"Greater", Binary<Greater>},
      {"GreaterOrEqual", Binary<GreaterEqual>},
      {"HardSigmoid",
       [](ImportedNode& n) {
         return n(HardSigmoid{n.Get("alpha", 0.2), n.Get("beta", 0.5)}, n.in(0));
       }},
      {"HardSwish", Plain<HardSwish>},
      {"IsInf", ConvertIsInf},
      {"IsNaN", ConvertIsNan},
      {"LeakyRelu", [](ImportedNode& n) { return n(LeakyRelu{n.Get("alpha", 0.01)}, n.in(0)); }},
      {"Less", Binary<Less>},
      {"LessOrEqual", Binary<LessEqual>},
      {"Log", Plain<Log>},
      {"Log1p", Plain<Log1p>},
      {"Max", FoldInputs<Max>},
      {"Mean", InF32<ConvertMean>},
      {"Min", FoldInputs<Min>},
      {"Mish", Plain<Mish>},
      {"Mod",
       [](ImportedNode& n) { return n.Get("fmod", false) ? Binary<Fmod>(n) : Binary<Mod>(n); }},
      {"Mul", Binary<Mul>},
      {"Neg", [](ImportedNode& n) { return n(Mul{}, n.in(0), n.Like(n.in(0), -1)); }},
      {"Not", [](ImportedNode& n) { return n(BitwiseXor{}, n.in(0), n.Scalar(DType::kBool, 1)); }},
      {"Or", Binary<BitwiseOr>},
      {"PRelu", ConvertPrelu},
      {"Pow", ConvertPow},
      {"Reciprocal", [](ImportedNode& n) { return n(Div{}, n.Like(n.in(0), 1), n.in(0)); }},
      {"Relu", Plain<Relu>},
      {"Round", RoundIfFloat<Round>},
      {"Selu", InF32<ConvertSelu>},
      {"Shrink", InF32<ConvertShrink>},
      {"Sigmoid", Plain<Sigmoid>},
      {"Sign",
       [](ImportedNode& n) {
         return IsUnsigned(n.dtype()) ? n(Min{}, n.in(0), n.Like(n.in(0), 1)) : Plain<Sign>(n);
       }},
      {"Sin", Plain<Sin>},
      {"Sinh", Plain<Sinh>},
      {"Softplus", Plain<Softplus>},
      {"Softsign", InF32<ConvertSoftsign>},
      {"Sqrt", Plain<Sqrt>},
      {"Sub", Binary<Sub>},
      {"Sum", InF32<FoldInputs<Add>>},
      {"SwiGLU", InF32<ConvertSwiGlu>},
      {"Swish", [](ImportedNode& n) { return n(Swish{n.Get("alpha", 1.0)}, n.in(0)); }},
      {"Tan", Plain<Tan>},
      {"Tanh", Plain<Tanh>},
      {"ThresholdedRelu", InF32<ConvertThresholdedRelu>},
      {"Where", Plain<Where>},
      {"Xor", Binary<BitwiseXor>},
  };
}

}  // namespace oarlock::internal
