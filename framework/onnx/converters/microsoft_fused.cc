// Converts the fused ops of the domain com.microsoft that ONNX Runtime's optimisers write. Each
// becomes its pieces, which Oarlock's patterns fuse in their own way. No schema has checked these
// nodes.

#include <algorithm>
#include <array>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/converters/quantized.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// An activation that may be fused, with the names of its parameters.
struct FusedActivation {
  std::string_view op_type;
  std::array<std::string_view, 2> parameters;
};

constexpr auto kFusedActivations =
    std::to_array<FusedActivation>({{"Celu", {"alpha"}},
                                    {"Elu", {"alpha"}},
                                    {"HardSigmoid", {"alpha", "beta"}},
                                    {"HardSwish"},
                                    {"LeakyRelu", {"alpha"}},
                                    {"Relu"},
                                    {"Selu", {"alpha", "gamma"}},
                                    {"Sigmoid"},
                                    {"Softplus"},
                                    {"Softsign"},
                                    {"Tanh"},
                                    {"ThresholdedRelu", {"alpha"}}});

// A convolution lists the parameters, and a Gemm has an attribute for each.
Value Activated(ImportedNode& n, Value x) {
  const auto name = n.Get<std::string>("activation");
  if (name.empty()) return x;
  const auto listed = n.Get<std::vector<double>>("activation_params");
  if (name == "Clip") {
    OARLOCK_ENFORCE(listed.size() == 2, "Clip needs two parameters");
    return n(Clip{listed[0], listed[1]}, x);
  }
  const auto* found = std::ranges::find(kFusedActivations, name, &FusedActivation::op_type);
  if (found == kFusedActivations.end())
    Fail(ErrorCode::kUnsupported, "the activation ", Quoted(name));
  AttributeMap attributes;
  for (size_t i = 0; i < found->parameters.size(); ++i) {
    const std::string own = StrCat("activation_", found->parameters[i]);
    if (i < listed.size() || n.HasAttribute(own))
      attributes.emplace(found->parameters[i], i < listed.size() ? listed[i] : n.Get<double>(own));
  }
  return ConvertAs(n, name, {x}, attributes);
}

// Input 3 is added before the activation.
Value ConvertFusedConv(ImportedNode& n) {
  std::vector<Value> operands = {n.in(0), n.in(1)};
  if (n.has(2)) operands.push_back(n.in(2));
  return Activated(n, PlusOptional(n, ConvertAs(n, "Conv", operands, n.def().attributes), 3));
}

Value ConvertFusedGemm(ImportedNode& n) { return Activated(n, FindConverter("Gemm")(n)); }

// With `transBatch`, an operand's rows come before its batch axes.
Value ConvertFusedMatMul(ImportedNode& n) {
  const auto operand = [&](size_t input, const std::string& letter) {
    if (n.rank(input) < 2) return n.in(input);
    const Value x =
        n.Get("transBatch" + letter, false) ? MoveAxis(n, n.in(input), 0, -2) : n.in(input);
    return n.Get("trans" + letter, false) ? MoveAxis(n, x, -1, -2) : x;
  };
  const Value a = operand(0, "A");
  const Value y = n(Matmul{}, a, operand(1, "B"));
  const double alpha = n.Get("alpha", 1.0);
  // The pattern that fuses attention expects a Mul.
  return alpha == 1 ? y : n(Mul{}, y, n.Like(y, alpha));
}

template <bool approximate>
Value ConvertBiasGelu(ImportedNode& n) {
  return n(Gelu{approximate}, PlusOptional(n, n.in(0), 1));
}

AttributeMap EpsilonOf(const ImportedNode& n) { return {{"epsilon", n.Get("epsilon", 1e-12)}}; }

// Adds the skip connection, and the bias in input number `bias`. That sum is output 3 too.
Value SkipSum(ImportedNode& n, size_t bias) {
  const Value sum = n(Add{}, PlusOptional(n, n.in(0), bias), n.in(1));
  n.Set(3, sum);
  return sum;
}

Value ConvertSkipLayerNorm(ImportedNode& n) {
  std::vector<Value> operands = {SkipSum(n, 4), n.in(2)};
  if (n.has(3)) operands.push_back(n.in(3));
  return ConvertAs(n, "LayerNormalization", operands, EpsilonOf(n));
}

Value ConvertSkipRmsNorm(ImportedNode& n) {
  return ConvertAs(n, "RMSNormalization", {SkipSum(n, 3), n.in(2)}, EpsilonOf(n));
}

// Adds up the embeddings of words, positions and segments, and normalises them. The inputs are: 0
// words, 1 segments, 2 to 4 the tables, 5 and 6 the norm's scale and bias, and 7 the mask. `real`
// takes values from one of the inputs 2 to 6, and returns them in f32.
Value EmbedAndNormalize(ImportedNode& n, std::optional<Value> positions,
                        FunctionRef<Value(Value, size_t input)> real) {
  OARLOCK_ENFORCE(n.rank() == 2, "the words must be a matrix");
  const auto rows = [&](size_t table, Value indices) {
    return real(n(Gather{}, n.in(table), indices), table);
  };
  Value sum = rows(2, n.in(0));
  sum = n(Add{}, sum, rows(3, positions ? *positions : n.Iota(n.dim(0, 1))));
  if (n.has(1)) sum = n(Add{}, sum, rows(4, n.in(1)));
  const DType dtype = IsFloat(n.dtype(2)) ? n.dtype(2) : DType::kF32;
  n.Set(2, n.As(dtype, sum));
  // Output 1 counts the words of each sample that are not padding.
  n.Set(1, n.has(7) ? n(ReduceSum{{1}, false},
                        n.As(DType::kI32, n(Equal{}, n.in(7), n.Like(n.in(7), 1))))
                    : n.Full(DType::kI32, {n.dim(0, 0)}, 0));
  return n.As(dtype, ConvertAs(n, "LayerNormalization", {sum, real(n.in(5), 5), real(n.in(6), 6)},
                               EpsilonOf(n)));
}

Value ConvertEmbedLayerNorm(ImportedNode& n) {
  return EmbedAndNormalize(n, IfGiven(n, 8), [&](Value x, size_t) { return n.As(DType::kF32, x); });
}

// The five scales follow the mask, and the five zero points follow those.
Value ConvertQuantizedEmbedLayerNorm(ImportedNode& n) {
  return EmbedAndNormalize(n, std::nullopt, [&](Value x, size_t input) {
    return n(Dequantize{}, x, n.in(input + 6), n.in(input + 11));
  });
}

}  // namespace

Converters MicrosoftFusedConverters() {
  return {
      {"com.microsoft.BiasGelu", InF32<ConvertBiasGelu<false>>},
      {"com.microsoft.EmbedLayerNormalization", ConvertEmbedLayerNorm},
      {"com.microsoft.FastGelu", InF32<ConvertBiasGelu<true>>},
      {"com.microsoft.FusedConv", InF32<ConvertFusedConv>},
      {"com.microsoft.FusedGemm", InF32<ConvertFusedGemm>},
      {"com.microsoft.FusedMatMul", InF32<ConvertFusedMatMul>},
      {"com.microsoft.Gelu", Plain<Gelu>},
      {"com.microsoft.QEmbedLayerNormalization", ConvertQuantizedEmbedLayerNorm},
      {"com.microsoft.QuickGelu",
       [](ImportedNode& n) { return n(Swish{n.Get("alpha", 1.702)}, n.in(0)); }},
      {"com.microsoft.SkipLayerNormalization", InF32<ConvertSkipLayerNorm>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", InF32<ConvertSkipRmsNorm>},
      {"com.microsoft.TransposeMatMul", InF32<ConvertFusedMatMul>},
  };
}

}  // namespace oarlock::internal
