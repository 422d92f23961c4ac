// Converts the elementwise ops: arithmetic, activations and logic.

#include <cmath>
#include <limits>
#include <numbers>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/paddle/converters/converters.h"

namespace oarlock::internal::paddle {
namespace {

template <class T>
Value WithItsAttributes(ImportedNode& n) {
  return n(WithAttributes(n, T{}), n.in(0));
}

Value ConvertScale(ImportedNode& n) {
  const double bias = n.Get("bias", 0.0);
  const bool after = n.Get("bias_after_scale", true);
  const std::optional<double> factor = n.has(1) ? ConstantNumber(n, 1) : 1;
  if (factor == 1 && bias == 0) return n.in(0);
  if (factor && IsFloat(n.dtype())) return n(Scale{*factor, bias, after}, n.in(0));
  const Value scale = n.As(n.dtype(), n.has(1) ? n.Reshaped(n.in(1), {}) : n.Like(n.in(0), 1));
  const Value shift = n.As(n.dtype(), n.Scalar(DType::kF64, bias));
  return after ? n(Add{}, n(Mul{}, n.in(0), scale), shift)
               : n(Mul{}, n(Add{}, n.in(0), shift), scale);
}

// The bounds may have another dtype than x.
Value ConvertClip(ImportedNode& n) {
  for (const size_t i : {1, 2}) {
    if (n.has(i)) n.Replace(i, n.As(n.dtype(), n.in(i)));
  }
  return FindConverter("Clip")(n);
}

Value ConvertFloorDivide(ImportedNode& n) {
  const int axis = n.Get("axis", -1);
  const Value multiple = n(Sub{axis}, n.in(0), n(Mod{axis}, n.in(0), n.in(1)));
  const Value quotient = n(Div{axis}, multiple, n.in(1));
  return IsFloat(n.dtype()) ? n(Round{}, quotient) : quotient;
}

Value ConvertPow(ImportedNode& n) {
  return n(Pow{}, n.in(0), n.As(n.dtype(), n.Reshaped(n.in(1), {})));
}

Value ConvertRound(ImportedNode& n) {
  if (!IsFloat(n.dtype())) return n.in(0);
  const double factor = std::pow(10, n.Get("decimals", 0.0));
  const Value rounded = n(Round{}, Times(n, n.in(0), factor));
  return factor == 1 ? rounded : n(Div{}, rounded, n.Like(rounded, factor));
}

// Until the op had decimals, it rounded halves away from zero.
Value ConvertOldRound(ImportedNode& n) {
  if (n.HasAttribute("decimals") || !IsFloat(n.dtype())) return ConvertRound(n);
  return RoundedAway(n, n.in(0));
}

// A float that is out of the range of a narrow integer wraps round, as an i32 does.
Value ConvertCast(ImportedNode& n) {
  const DType to = ResultDType(n, n.dtype());
  const bool wraps = IsFloat(n.dtype()) && !IsFloat(to) && to != DType::kBool && SizeOf(to) < 4;
  return n.As(to, wraps ? n.As(DType::kI32, n.in(0)) : n.in(0));
}

Value ConvertIsFinite(ImportedNode& n) {
  const Value x = n.As(DType::kF64, n.in(0));
  return n(Less{}, n(Abs{}, x), n.Like(x, std::numeric_limits<double>::infinity()));
}

Value ConvertLerp(ImportedNode& n) {
  return n(Add{}, n.in(0), n(Mul{}, n.in(2), n(Sub{}, n.in(1), n.in(0))));
}

Value ConvertLogit(ImportedNode& n) {
  const double margin = n.Get("eps", 0.0);
  const Value p = margin == 0 ? n.in(0) : n(Clip{margin, 1 - margin}, n.in(0));
  return n(Log{}, n(Div{}, p, n(Scale{-1, 1}, p)));
}

Value ConvertMaskedFill(ImportedNode& n) {
  return n(Where{}, n.As(DType::kBool, n.in(1)), n.As(n.dtype(), n.in(2)), n.in(0));
}

// In inference, the slope is the middle of its range.
Value ConvertRandomRelu(ImportedNode& n) {
  return n(LeakyRelu{(n.Get("lower", 0.125) + n.Get("upper", 1.0 / 3)) / 2}, n.in(0));
}

template <class T>
Value Logical(ImportedNode& n) {
  return n(T{}, n.As(DType::kBool, n.in(0)), n.As(DType::kBool, n.in(1)));
}

Value ConvertLogicalNot(ImportedNode& n) {
  return ConvertAs(n, "Not", {n.As(DType::kBool, n.in(0))});
}

// Only the older format can have other constants than 6, 6 and 3.
Value ConvertHardSwish(ImportedNode& n) {
  const double top = n.Get("threshold", 6.0);
  const double scale = n.Get("scale", 6.0);
  const double offset = n.Get("offset", 3.0);
  if (top == 6 && scale == 6 && offset == 3) return n(HardSwish{}, n.in(0));
  return n(Mul{}, Times(n, n.in(0), 1 / scale), n(Clip{0, top}, n(Scale{1, offset}, n.in(0))));
}

Value Shrunk(ImportedNode& n, bool is_soft) {
  const double bound = n.Get("threshold", 0.5);
  return ConvertAs(n, "Shrink", {n.in(0)}, {{"lambd", bound}, {"bias", is_soft ? bound : 0}});
}

Value ConvertThresholdedRelu(ImportedNode& n) {
  const Value x = n.in(0);
  return n(Where{}, n(Greater{}, x, n.Like(x, n.Get("threshold", 1.0))), x,
           n.Like(x, n.Get("value", 0.0)));
}

// In inference, dropout at most scales its input.
Value ConvertDropout(ImportedNode& n) {
  if (n.Get<std::string>("mode") == "upscale_in_train") return n.in(0);
  return Times(n, n.in(0), 1 - n.Float(1));
}

Value ConvertIncrement(ImportedNode& n) {
  return n(Add{}, n.in(0), n.As(n.dtype(), n.Scalar(DType::kF64, n.Get("value", 1.0))));
}

// Returns the signature of an op that has one name in both formats, and ONNX's meaning.
Signature AsInOnnx(std::string_view name, std::string_view onnx, std::string_view inputs = "X") {
  return {name, name, FindConverter(onnx), inputs};
}

}  // namespace

Signatures MathSignatures() {
  using N = ImportedNode&;
  return {
      AsInOnnx("abs", "Abs"),
      AsInOnnx("acos", "Acos"),
      AsInOnnx("acosh", "Acosh"),
      AsInOnnx("asin", "Asin"),
      AsInOnnx("asinh", "Asinh"),
      AsInOnnx("atan", "Atan"),
      AsInOnnx("atanh", "Atanh"),
      AsInOnnx("bitwise_and", "BitwiseAnd", "X Y"),
      AsInOnnx("bitwise_not", "BitwiseNot"),
      AsInOnnx("bitwise_or", "BitwiseOr", "X Y"),
      AsInOnnx("bitwise_xor", "BitwiseXor", "X Y"),
      AsInOnnx("ceil", "Ceil"),
      AsInOnnx("celu", "Celu"),
      AsInOnnx("cos", "Cos"),
      AsInOnnx("cosh", "Cosh"),
      AsInOnnx("elementwise_pow", "Pow", "X Y"),
      AsInOnnx("elu", "Elu"),
      AsInOnnx("equal", "Equal", "X Y"),
      AsInOnnx("erf", "Erf"),
      AsInOnnx("exp", "Exp"),
      AsInOnnx("expm1", "Expm1"),
      AsInOnnx("floor", "Floor"),
      AsInOnnx("greater_equal", "GreaterOrEqual", "X Y"),
      AsInOnnx("greater_than", "Greater", "X Y"),
      AsInOnnx("less_equal", "LessOrEqual", "X Y"),
      AsInOnnx("less_than", "Less", "X Y"),
      AsInOnnx("log", "Log"),
      AsInOnnx("log1p", "Log1p"),
      AsInOnnx("mish", "Mish"),
      AsInOnnx("reciprocal", "Reciprocal"),
      AsInOnnx("relu", "Relu"),
      AsInOnnx("sigmoid", "Sigmoid"),
      AsInOnnx("sign", "Sign"),
      AsInOnnx("sin", "Sin"),
      AsInOnnx("sinh", "Sinh"),
      AsInOnnx("softsign", "Softsign"),
      AsInOnnx("sqrt", "Sqrt"),
      AsInOnnx("tan", "Tan"),
      AsInOnnx("tanh", "Tanh"),
      AsInOnnx("where", "Where", "Condition X Y"),
      {"add", "elementwise_add", FindConverter("Add"), "X Y"},
      {"add_n", "sum", FindConverter("Sum"), "*X"},
      {"cast", "cast", ConvertCast},
      {"clip", "clip", ConvertClip, "X min=Min max=Max"},
      {"divide", "elementwise_div", FindConverter("Div"), "X Y"},
      {"dropout", "dropout", ConvertDropout, "X - p=", "Out",
       "dropout_prob=p dropout_implementation=mode"},
      {"floor_divide", "elementwise_floordiv", ConvertFloorDivide, "X Y"},
      {"gelu", "gelu", WithItsAttributes<Gelu>},
      {"hardshrink", "hard_shrink", [](N n) { return Shrunk(n, /*is_soft=*/false); }},
      {"hardsigmoid", "hard_sigmoid", WithItsAttributes<HardSigmoid>},
      {"hardswish", "hard_swish", ConvertHardSwish},
      {"hardtanh", "brelu", WithItsAttributes<Clip>, "X", "Out", "t_min=min t_max=max"},
      {"increment", "increment", ConvertIncrement, "X", "Out", "step=value"},
      {"isfinite", "isfinite_v2", ConvertIsFinite},
      {"isinf", "isinf_v2",
       [](N n) { return ConvertAs(n, "IsInf", {n.As(DType::kF64, n.in(0))}); }},
      {"isnan", "isnan_v2", [](N n) { return n(NotEqual{}, n.in(0), n.in(0)); }},
      {"leaky_relu", "leaky_relu", WithItsAttributes<LeakyRelu>, "X", "Out",
       "negative_slope=alpha"},
      {"lerp", "lerp", ConvertLerp, "X Y Weight"},
      {"log10", "log10", [](N n) { return Times(n, n(Log{}, n.in(0)), std::numbers::log10e); }},
      {"log2", "log2", [](N n) { return Times(n, n(Log{}, n.in(0)), std::numbers::log2e); }},
      {"logical_and", "logical_and", Logical<BitwiseAnd>, "X Y"},
      {"logical_not", "logical_not", ConvertLogicalNot},
      {"logical_or", "logical_or", Logical<BitwiseOr>, "X Y"},
      {"logical_xor", "logical_xor", Logical<BitwiseXor>, "X Y"},
      {"logit", "logit", ConvertLogit},
      {"logsigmoid", "logsigmoid",
       [](N n) { return Times(n, n(Softplus{}, Times(n, n.in(0), -1)), -1); }},
      {"masked_fill", "", ConvertMaskedFill, "X Mask Value"},
      {"maximum", "elementwise_max", [](N n) { return n(Max{n.Get("axis", -1)}, n.given()); },
       "X Y"},
      {"minimum", "elementwise_min", [](N n) { return n(Min{n.Get("axis", -1)}, n.given()); },
       "X Y"},
      {"multiply", "elementwise_mul", FindConverter("Mul"), "X Y"},
      {"not_equal", "not_equal", [](N n) { return n(NotEqual{n.Get("axis", -1)}, n.given()); },
       "X Y"},
      {"pow", "pow", ConvertPow, "X y=FactorTensor", "Out", "factor=y"},
      {"relu6", "relu6", [](N n) { return n(Clip{0, n.Get("threshold", 6.0)}, n.in(0)); }},
      {"remainder", "elementwise_mod", FindConverter("Mod"), "X Y"},
      {"round", "", ConvertRound},
      {"", "round", ConvertOldRound},
      {"rrelu", "rrelu", ConvertRandomRelu},
      {"rsqrt", "rsqrt", [](N n) { return n(Div{}, n.Like(n.in(0), 1), n(Sqrt{}, n.in(0))); }},
      {"scale", "scale", ConvertScale, "X scale=ScaleTensor"},
      {"selu", "selu", FindConverter("Selu"), "X", "Out", "scale=gamma"},
      {"silu swish", "silu swish", WithItsAttributes<Swish>},
      {"softplus", "softplus", WithItsAttributes<Softplus>},
      {"softshrink", "softshrink", [](N n) { return Shrunk(n, /*is_soft=*/true); }, "X", "Out",
       "lambda=threshold"},
      {"square", "square", [](N n) { return n(Mul{}, n.in(0), n.in(0)); }},
      {"subtract", "elementwise_sub", FindConverter("Sub"), "X Y"},
      {"tanh_shrink", "tanh_shrink", [](N n) { return n(Sub{}, n.in(0), n(Tanh{}, n.in(0))); }},
      {"thresholded_relu", "thresholded_relu", ConvertThresholdedRelu},
  };
}

}  // namespace oarlock::internal::paddle
