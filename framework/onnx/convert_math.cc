// Functions of one element or of a few: arithmetic, activations, logic, casts and random numbers.
#include <bit>
#include <limits>

#include "oarlock/framework/onnx/converters.h"
#include "oarlock/framework/onnx/types.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

using N = OnnxNode;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Before opset 7, `axis` is Paddle's.
template <class T>
Value Binary(N& n) {
  return n(T{n.Get("axis", -1)}, n.in(0), n.in(1));
}

template <class T>
Value Fold(N& n) {
  Value result = n.in(0);
  for (size_t i = 1; i < n.num_inputs(); ++i) result = n(T{}, result, n.in(i));
  return result;
}

bool IsUnsigned(DType dtype) { return ToString(dtype).starts_with('u'); }

// An op that leaves integers as they are.
template <class T>
Value Rounding(N& n) {
  return IsFloat(n.dtype()) ? Plain<T>(n) : n.in(0);
}

Value ConvertClip(N& n) {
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
  const Value low = n.has(1) ? n(Max{}, n.in(0), n.Shaped(n.in(1), {})) : n.in(0);
  return n.has(2) ? n(Min{}, low, n.Shaped(n.in(2), {})) : low;
}

Value ConvertGelu(N& n) {
  const auto approximate = n.Get<std::string>("approximate", "none");
  OARLOCK_ENFORCE(approximate == "none" || approximate == "tanh", "'approximate' is ",
                  Quoted(approximate));
  return n(Gelu{approximate == "tanh"}, n.in(0));
}

Value ConvertPow(N& n) {
  const DType dtype = !IsFloat(n.dtype()) && IsFloat(n.dtype(1)) ? DType::kF64 : n.dtype();
  return n.As(n.dtype(), n(Pow{n.Get("axis", -1)}, n.As(dtype, n.in(0)), n.As(dtype, n.in(1))));
}

// Before opset 7, a vector of slopes runs along the channels.
Value ConvertPrelu(N& n) {
  const bool per_channel = n.opset() < 7 && n.rank(1) == 1 && n.dim(1, 0) > 1 && n.rank() > 1;
  return n(Prelu{per_channel ? PreluMode::kChannel : PreluMode::kBroadcast}, n.in(0), n.in(1));
}

Value ConvertSelu(N& n) {
  return Times(n, n(Elu{n.Get("alpha", 1.6732632423543772)}, n.in(0)),
               n.Get("gamma", 1.0507009873554805));
}

Value ConvertIsInf(N& n) {
  const auto is = [&](std::string_view attribute, double value) {
    return n(Equal{}, n.in(0), n.Like(n.in(0), n.Get(attribute, true) ? value : std::nan("")));
  };
  return n(BitwiseOr{}, is("detect_positive", kInfinity), is("detect_negative", -kInfinity));
}

Value ConvertShift(N& n) {
  const auto direction = n.Get<std::string>("direction");
  OARLOCK_ENFORCE(direction == "LEFT" || direction == "RIGHT", "'direction' is ",
                  Quoted(direction));
  return direction == "LEFT" ? Binary<ShiftLeft>(n) : Binary<ShiftRight>(n);
}

Value ConvertDropout(N& n) {
  if (n.has(2) && n.Int(2) != 0 && (!n.has(1) || n.Float(1) != 0))
    Fail(ErrorCode::kUnsupported, "training_mode");
  if (n.wants(1)) n.Set(1, n.Full(n.opset() < 10 ? n.dtype() : DType::kBool, n.dims(), 1));
  return n.in(0);
}

template <class T>
Value ConvertRandom(N& n) {
  const DType given = n.has(0) ? n.dtype() : DType::kF32;
  const DType dtype = n.Has("dtype") ? DTypeOfOnnx(n.Get<int64_t>("dtype")) : given;
  T op{n.Get("mean", 0.0), n.Get("scale", 1.0)};
  if (!T::kNormal) op = {n.Get("low", 0.0), n.Get("high", 1.0) - n.Get("low", 0.0)};
  if (n.Has("seed")) op.seed = std::bit_cast<uint32_t>(n.Get<float>("seed"));
  return n(op, n.Full(dtype, n.has(0) ? n.dims() : n.Get<Dims>("shape"), 0));
}

}  // namespace

Converters MathConverters() {
  return {
      {"Abs", [](N& n) { return IsUnsigned(n.dtype()) ? n.in(0) : Plain<Abs>(n); }},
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
       [](N& n) { return n(BitwiseXor{}, n.in(0), n.As(n.dtype(), n.Scalar(DType::kI64, -1))); }},
      {"BitwiseOr", Binary<BitwiseOr>},
      {"BitwiseXor", Binary<BitwiseXor>},
      {"Cast", [](N& n) { return n.As(DTypeOfOnnx(n.Get<int64_t>("to")), n.in(0)); }},
      {"CastLike", [](N& n) { return n.As(n.dtype(1), n.in(0)); }},
      {"Ceil", Rounding<Ceil>},
      {"Clip", ConvertClip},
      {"Cos", Plain<Cos>},
      {"Cosh", Plain<Cosh>},
      {"Div", Binary<Div>},
      {"Dropout", ConvertDropout},
      {"Elu", [](N& n) { return n(Elu{n.Get("alpha", 1.0)}, n.in(0)); }},
      {"Equal", Binary<Equal>},
      {"Erf", Plain<Erf>},
      {"Exp", Plain<Exp>},
      {"Floor", Rounding<Floor>},
      {"Gelu", ConvertGelu},
      {"Greater", Binary<Greater>},
      {"GreaterOrEqual", Binary<GreaterEqual>},
      {"HardSigmoid",
       [](N& n) { return n(HardSigmoid{n.Get("alpha", 0.2), n.Get("beta", 0.5)}, n.in(0)); }},
      {"HardSwish", Plain<HardSwish>},
      {"IsInf", ConvertIsInf},
      {"IsNaN", [](N& n) { return n(NotEqual{}, n.in(0), n.in(0)); }},
      {"LeakyRelu", [](N& n) { return n(LeakyRelu{n.Get("alpha", 0.01)}, n.in(0)); }},
      {"Less", Binary<Less>},
      {"LessOrEqual", Binary<LessEqual>},
      {"Log", Plain<Log>},
      {"Max", Fold<Max>},
      {"Mean",
       [](N& n) { return Times(n, Fold<Add>(n), 1.0 / static_cast<double>(n.num_inputs())); }},
      {"Min", Fold<Min>},
      {"Mish", Plain<Mish>},
      {"Mod", [](N& n) { return n.Get("fmod", false) ? Binary<Fmod>(n) : Binary<Mod>(n); }},
      {"Mul", Binary<Mul>},
      {"Neg", [](N& n) { return n(Mul{}, n.in(0), n.Like(n.in(0), -1)); }},
      {"Not", [](N& n) { return n(BitwiseXor{}, n.in(0), n.Scalar(DType::kBool, 1)); }},
      {"Or", Binary<BitwiseOr>},
      {"PRelu", ConvertPrelu},
      {"Pow", ConvertPow},
      {"RandomNormal", ConvertRandom<RandomNormalLike>},
      {"RandomNormalLike", ConvertRandom<RandomNormalLike>},
      {"RandomUniform", ConvertRandom<RandomUniformLike>},
      {"RandomUniformLike", ConvertRandom<RandomUniformLike>},
      {"Reciprocal", [](N& n) { return n(Div{}, n.Like(n.in(0), 1), n.in(0)); }},
      {"Relu", Plain<Relu>},
      {"Round", Rounding<Round>},
      {"Selu", ConvertSelu},
      {"Sigmoid", Plain<Sigmoid>},
      {"Sign",
       [](N& n) {
         return IsUnsigned(n.dtype()) ? n(Min{}, n.in(0), n.Like(n.in(0), 1)) : Plain<Sign>(n);
       }},
      {"Sin", Plain<Sin>},
      {"Sinh", Plain<Sinh>},
      {"Softplus", Plain<Softplus>},
      {"Sqrt", Plain<Sqrt>},
      {"Sub", Binary<Sub>},
      {"Sum", Fold<Add>},
      {"Swish", [](N& n) { return n(Swish{n.Get("alpha", 1.0)}, n.in(0)); }},
      {"Tan", Plain<Tan>},
      {"Tanh", Plain<Tanh>},
      {"Where", Plain<Where>},
      {"Xor", Binary<BitwiseXor>},
  };
}

}  // namespace oarlock::internal
