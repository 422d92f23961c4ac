#include "oarlock/framework/onnx/converters.h"

#include <limits>
#include <map>

#include "oarlock/framework/onnx/proto.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

[[noreturn]] void Unsupported(std::string_view what) { Fail(ErrorCode::kUnsupported, what); }

std::vector<OnnxValue> GivenInputs(const OnnxNode& n) {
  std::vector<OnnxValue> given;
  for (size_t i = 0; i < n.inputs().size(); ++i) {
    if (n.has(i)) given.push_back(n.in(i));
  }
  return given;
}

OnnxValue Direct(OnnxNode& n, const Op& op) { return n.Add(op, GivenInputs(n)); }

template <class T>
OnnxValue Plain(OnnxNode& n) {
  return Direct(n, T{});
}

// An op whose first input is data and whose others are settings.
OnnxValue OnFirst(OnnxNode& n, const Op& op) { return n.Add(op, {n.in(0)}); }

// A constant of the dtype of input 0.
OnnxValue Scalar(OnnxNode& n, double value) {
  return n.Constant(ScalarTensor(n.in(0).dtype.value_or(DType::kF32), value));
}

// x times a factor, for floats and integers alike.
OnnxValue Times(OnnxNode& n, const OnnxValue& x, double factor) {
  if (factor == 1) return x;
  if (IsFloat(x.dtype.value_or(DType::kF32))) return n.Add(Scale{.scale = factor}, {x});
  if (!(factor >= -128 && factor <= 127) || factor != static_cast<int>(factor)) {
    Unsupported("such a factor on integers");
  }
  return n.Add(Mul{}, {x, Scalar(n, factor)});
}

// A list that older opsets hold in an attribute, and newer ones in input 1.
Dims ListOf(const OnnxNode& n, std::string_view name) {
  if (!n.has(1)) return n.Get<Dims>(name);
  const Tensor& list = n.in(1).constant;
  if (!list.defined()) Unsupported(StrCat("a computed '", name, "' input"));
  OARLOCK_ENFORCE(list.dtype() == DType::kI64 && list.dims().size() <= 1, "'", name,
                  "' must be a list of i64, not ", list.desc().type());
  return {list.data<int64_t>(), list.data<int64_t>() + list.size()};
}

template <class T>
OnnxValue Fold(OnnxNode& n) {
  OnnxValue result = n.in(0);
  for (size_t i = 1; i < n.inputs().size(); ++i) result = n.Add(T{}, {result, n.in(i)});
  return result;
}

OnnxValue ConvertClip(OnnxNode& n) {
  if (n.opset() < 11) {
    constexpr double kMax = std::numeric_limits<float>::max();
    return OnFirst(n, Clip{n.Get("min", -kMax), n.Get("max", kMax)});
  }
  Clip clip;
  bool constant = IsFloat(n.in(0).dtype.value_or(DType::kF32));
  for (const size_t i : {1, 2}) {
    if (!n.has(i)) continue;
    const Tensor& bound = n.in(i).constant;
    constant = constant && bound.defined() && bound.size() == 1;
    if (constant) (i == 1 ? clip.min : clip.max) = LoadAsDouble(bound.dtype(), bound.raw());
  }
  if (constant) return OnFirst(n, clip);
  const OnnxValue low = n.has(1) ? n.Add(Max{}, {n.in(0), n.in(1)}) : n.in(0);
  return n.has(2) ? n.Add(Min{}, {low, n.in(2)}) : low;
}

OnnxValue ConvertGelu(OnnxNode& n) {
  const auto approximate = n.Get<std::string>("approximate", "none");
  OARLOCK_ENFORCE(approximate == "none" || approximate == "tanh", "'approximate' is ",
                  Quoted(approximate));
  return Direct(n, Gelu{approximate == "tanh"});
}

OnnxValue ConvertPow(OnnxNode& n) {
  const OnnxValue& exponent = n.in(1);
  if (!n.in(0).dtype || !exponent.dtype || n.in(0).dtype == exponent.dtype) return Plain<Pow>(n);
  const Tensor& value = exponent.constant;
  if (!IsFloat(*n.in(0).dtype) || !value.defined() || !value.dims().empty()) {
    Unsupported("an exponent of another dtype");
  }
  return n.Add(Pow{}, {n.in(0), Scalar(n, LoadAsDouble(value.dtype(), value.raw()))});
}

// Before opset 13, softmax runs over all the axes from `axis` on.
template <class T>
OnnxValue ConvertSoftmax(OnnxNode& n) {
  const int axis = n.Get("axis", n.opset() < 13 ? 1 : -1);
  if (n.opset() >= 13 || axis == -1) return Direct(n, T{axis});
  return n.Add(ReshapeLike{}, {n.Add(T{-1}, {OnFirst(n, Flatten{axis})}), n.in(0)});
}

// Ops with a window name most attributes as ONNX does.
Op WithWindow(const OnnxNode& n, const Op& op) {
  static const std::map<std::string_view, std::string_view> renamed = {{"group", "groups"},
                                                                       {"kernel_shape", "kernel"}};
  const AttributeMap known = op.attributes();
  AttributeMap given;
  for (const auto& [name, value] : n.attributes()) {
    const std::string_view ours = renamed.contains(name) ? renamed.at(name) : name;
    if (known.contains(ours) && value != Attribute("")) given.emplace(ours, value);
  }
  return op.With(given);
}

template <class T>
OnnxValue ConvertWindowed(OnnxNode& n) {
  // Oarlock's pads may have one value for each axis, and ONNX's may not.
  const Dims kernel = n.Get<Dims>("kernel_shape");
  const Dims pads = n.Get<Dims>("pads");
  if (kernel.size() > 3) Unsupported("more than 3 spatial axes");
  OARLOCK_ENFORCE(kernel.empty() || pads.empty() || pads.size() == 2 * kernel.size(), "pads ", pads,
                  " do not fit kernel_shape ", kernel);
  if (n.has(1) && n.in(1).constant.defined() && !kernel.empty()) {
    const Dims& w = n.in(1).constant.dims();
    OARLOCK_ENFORCE(w.size() >= 2 && w.Slice(2, w.size()) == kernel, "kernel_shape ", kernel,
                    " does not fit weights of shape ", w);
  }
  return Direct(n, WithWindow(n, T{}));
}

OnnxValue ConvertBatchNorm(OnnxNode& n) {
  if (n.Get("training_mode", false)) Unsupported("training_mode");
  if (!n.Get("spatial", true)) Unsupported("spatial=0");
  for (size_t i = 1; i < n.inputs().size(); ++i) {
    if (n.in(0).dtype && n.in(i).dtype && n.in(0).dtype != n.in(i).dtype)
      Unsupported("mixed dtypes");
  }
  return Direct(n, BatchNorm{n.Get("epsilon", 1e-5)});
}

OnnxValue ConvertLayerNorm(OnnxNode& n) {
  const int axis = n.Get("axis", -1);
  const OnnxValue rows = axis == -1 ? n.in(0) : OnFirst(n, Flatten{axis});
  const ReduceMean mean{{-1}, true};
  const OnnxValue centred = n.Add(Sub{}, {rows, n.Add(mean, {rows})});
  const OnnxValue variance = n.Add(mean, {n.Add(Mul{}, {centred, centred})});
  const OnnxValue widened = n.Add(Scale{.bias = n.Get("epsilon", 1e-5)}, {variance});
  OnnxValue y = n.Add(Div{}, {centred, n.Add(Sqrt{}, {widened})});
  if (axis != -1) y = n.Add(ReshapeLike{}, {y, n.in(0)});
  y = n.Add(Mul{}, {y, n.in(1)});
  return n.has(2) ? n.Add(Add{}, {y, n.in(2)}) : y;
}

OnnxValue ConvertGemm(OnnxNode& n) {
  const Matmul matmul{n.Get("transA", 0) != 0, n.Get("transB", 0) != 0};
  const OnnxValue product = Times(n, n.Add(matmul, {n.in(0), n.in(1)}), n.Get("alpha", 1.0));
  const double beta = n.Get("beta", 1.0);
  return n.has(2) && beta != 0 ? n.Add(Add{}, {product, Times(n, n.in(2), beta)}) : product;
}

template <class T>
OnnxValue ConvertReduce(OnnxNode& n) {
  const Dims axes = ListOf(n, "axes");
  if (axes.empty() && n.Get("noop_with_empty_axes", false)) return n.in(0);
  return OnFirst(n, T{axes, n.Get("keepdims", true)});
}

OnnxValue ConvertPad(OnnxNode& n) {
  Pad pad = Op(Pad{}).With({{"mode", n.Get<std::string>("mode", "constant")}}).As<Pad>();
  pad.pads = n.Get<std::vector<int64_t>>("pads");
  pad.value = n.Get("value", 0.0);
  if (n.has(3)) Unsupported("'axes'");
  for (const size_t i : {1, 2}) {
    if (!n.has(i)) continue;
    if (!n.in(i).constant.defined()) Unsupported("computed pads");
    const std::vector<double> values = ToDoubles(n.in(i).constant);
    if (i == 1) pad.pads = n.in(1).constant.ToVector<int64_t>();
    if (i == 2 && !values.empty()) pad.value = values[0];
  }
  if (n.in(0).dtype && !IsFloat(*n.in(0).dtype) && std::abs(pad.value) >= 0x1p53)
    Unsupported("an integer value of 2^53 or more");
  return OnFirst(n, pad);
}

void RequireF32Scale(const OnnxNode& n) {
  if (n.Get("block_size", 0) != 0) Unsupported("block_size");
  if (n.in(1).dtype.value_or(DType::kF32) != DType::kF32) Unsupported("a scale that is not f32");
}

OnnxValue ConvertQuantize(OnnxNode& n) {
  RequireF32Scale(n);
  const DType asked =
      n.Get("output_dtype", 0) == 0 ? DType::kU8 : DTypeOfOnnx(n.Get("output_dtype", 0));
  return n.Add(Quantize{n.Get("axis", 1), asked}, GivenInputs(n), n.has(2) ? n.in(2).dtype : asked);
}

OnnxValue ConvertDequantize(OnnxNode& n) {
  RequireF32Scale(n);
  if (n.Get("output_dtype", 0) > 1) Unsupported("output_dtype");
  return n.Add(Dequantize{n.Get("axis", 1)}, GivenInputs(n), DType::kF32);
}

OnnxValue ConvertDropout(OnnxNode& n) {
  if (n.has(2)) {
    const Tensor& training = n.in(2).constant;
    if (!training.defined() || training.size() != 1 ||
        LoadAsDouble(training.dtype(), training.raw()) != 0) {
      Unsupported("training_mode");
    }
  }
  return n.in(0);
}

}  // namespace

Converter FindConverter(std::string_view op_type) {
  using N = OnnxNode;
  static const std::map<std::string_view, Converter> converters = {
      {"Abs", Plain<Abs>},
      {"Add", Plain<Add>},
      {"AveragePool", ConvertWindowed<AvgPool>},
      {"BatchNormalization", ConvertBatchNorm},
      {"Clip", ConvertClip},
      {"Concat", [](N& n) { return Direct(n, Concat{n.Get<int>("axis")}); }},
      {"Conv", ConvertWindowed<Conv>},
      {"ConvTranspose", ConvertWindowed<ConvTranspose>},
      {"DequantizeLinear", ConvertDequantize},
      {"Div", Plain<Div>},
      {"Dropout", ConvertDropout},
      {"Elu", [](N& n) { return Direct(n, Elu{n.Get("alpha", 1.0)}); }},
      {"Erf", Plain<Erf>},
      {"Exp", Plain<Exp>},
      {"Flatten", [](N& n) { return Direct(n, Flatten{n.Get("axis", 1)}); }},
      {"Gelu", ConvertGelu},
      {"Gemm", ConvertGemm},
      {"GlobalAveragePool", Plain<GlobalAvgPool>},
      {"GlobalMaxPool", Plain<GlobalMaxPool>},
      {"HardSigmoid",
       [](N& n) { return Direct(n, HardSigmoid{n.Get("alpha", 0.2), n.Get("beta", 0.5)}); }},
      {"HardSwish", Plain<HardSwish>},
      {"Identity", [](N& n) { return n.in(0); }},
      {"LayerNormalization", ConvertLayerNorm},
      {"LeakyRelu", [](N& n) { return Direct(n, LeakyRelu{n.Get("alpha", 0.01)}); }},
      {"Log", Plain<Log>},
      {"LogSoftmax", ConvertSoftmax<LogSoftmax>},
      {"MatMul", Plain<Matmul>},
      {"Max", Fold<Max>},
      {"MaxPool", ConvertWindowed<MaxPool>},
      {"Mean",
       [](N& n) { return Times(n, Fold<Add>(n), 1.0 / static_cast<double>(n.inputs().size())); }},
      {"Min", Fold<Min>},
      {"Mish", Plain<Mish>},
      {"Mul", Plain<Mul>},
      {"Neg", [](N& n) { return n.Add(Mul{}, {n.in(0), Scalar(n, -1)}); }},
      {"PRelu", Plain<Prelu>},
      {"Pad", ConvertPad},
      {"QuantizeLinear", ConvertQuantize},
      {"Pow", ConvertPow},
      {"ReduceMean", ConvertReduce<ReduceMean>},
      {"ReduceSum", ConvertReduce<ReduceSum>},
      {"Relu", Plain<Relu>},
      {"Reshape",
       [](N& n) { return OnFirst(n, Reshape{ListOf(n, "shape"), n.Get("allowzero", false)}); }},
      {"Round", Plain<Round>},
      {"Sigmoid", Plain<Sigmoid>},
      {"Softmax", ConvertSoftmax<Softmax>},
      {"Softplus", Plain<Softplus>},
      {"Sqrt", Plain<Sqrt>},
      {"Squeeze", [](N& n) { return OnFirst(n, Squeeze{ListOf(n, "axes")}); }},
      {"Sub", Plain<Sub>},
      {"Sum", Fold<Add>},
      {"Swish", [](N& n) { return Direct(n, Swish{n.Get("alpha", 1.0)}); }},
      {"Tanh", Plain<Tanh>},
      {"Transpose", [](N& n) { return Direct(n, Transpose{n.Get<Dims>("perm")}); }},
      {"Unsqueeze", [](N& n) { return OnFirst(n, Unsqueeze{ListOf(n, "axes")}); }},
  };
  const auto found = converters.find(op_type);
  return found == converters.end() ? nullptr : found->second;
}

}  // namespace oarlock::internal
