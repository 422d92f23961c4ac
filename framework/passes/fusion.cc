// Fuses a convolution or a matmul with the elementwise ops after it. steps.h explains the labels.

#include "oarlock/framework/passes/fusion.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "oarlock/framework/ops/quantized/products.h"
#include "oarlock/framework/ops/quantized/quantize.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/framework/passes/steps.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock {
namespace internal {
namespace {

bool IsSymmetricS8(const Match& m, Value weights) {
  const std::vector<Value>& in = m.inputs(weights);
  const std::vector<double> zero_points = ValuesOf(m, in[2]);
  return m.type(in[0]).dtype == DType::kI8 && IsConstant(m, in[1]) && IsConstant(m, in[2]) &&
         std::ranges::count(zero_points, 0.0) == std::ssize(zero_points);
}

// Says whether the weights have 8 bits, and zero points that vary at most as their scales do.
bool HasChannelZeroPoints(const Match& m, Value weights) {
  const std::vector<Value>& in = m.inputs(weights);
  const Dims& zeros = m.type(in[2]).dims;
  return Is8Bit(m.type(in[0]).dtype) &&
         std::ranges::all_of(in, [&](Value v) { return IsConstant(m, v); }) &&
         (NumElements(zeros) == 1 || zeros == m.type(in[1]).dims);
}

// Returns one scale, or one for each output channel. It returns none if the scales run along
// another axis.
template <class Base>
std::vector<float> WeightScales(const Match& m, const Base& op) {
  const Value scale = m.inputs(m["weights"])[1];
  const Dims& dims = m.type(scale).dims;
  const std::vector<double> values = ValuesOf(m, scale);
  const auto along = [&](int axis) { return dims[axis] == std::ssize(values); };
  int64_t copies =
      values.size() == 1 || along(std::is_same_v<Base, Matmul> ? dims.size() - 1 : 0) ? 1 : 0;
  if constexpr (std::is_same_v<Base, ConvTranspose>) {
    const Dims& w = m.type(m["weights"]).dims;
    const bool depthwise = w[0] == op.groups && w[1] == 1;
    if (values.size() != 1) copies = along(1) ? op.groups : along(0) && depthwise ? 1 : 0;
  }
  std::vector<float> scales;
  for (; copies > 0; --copies) scales.insert(scales.end(), values.begin(), values.end());
  return scales;
}

template <class T>
constexpr bool kIsQuantized = !std::is_same_v<T, Fused<decltype(T::base)>>;

// Makes the fused op for a match, with its inputs.
template <class Fused>
std::pair<Fused, std::vector<Value>> Assemble(const Match& m) {
  using Base = decltype(Fused::base);
  Fused fused{m.op(m["head"]).template As<Base>()};
  Epilogue& epilogue = fused.epilogue;
  std::vector<Value> inputs = m.inputs(m["head"]);
  if constexpr (kIsQuantized<Fused>) {
    epilogue = {.input = QuantizationOf(m, inputs[0]),
                .weight_scales = WeightScales(m, fused.base)};
    if constexpr (std::is_same_v<Fused, Integer<Base>>)
      inputs.insert(inputs.begin() + 2, {m.inputs(inputs[0])[2], m.inputs(inputs[1])[2]});
    for (const int i : {0, 1}) inputs[i] = m.inputs(inputs[i])[0];
  }
  AppendSteps(m, m["head"], epilogue, inputs);
  return {std::move(fused), std::move(inputs)};
}

template <class Fused>
void AddPattern(Registry& registry, std::string_view backend, std::string_view suffix, int priority,
                const Term& term, const FusionLimits& limits) {
  if (!registry.HasOp(Fused::kName) ||
      std::ranges::count(registry.Kernels(Fused::kName), backend, &Kernel::backend) == 0) {
    return;
  }
  const auto refusal = [limits](const Match& m) -> std::string {
    const auto [fused, values] = Assemble<Fused>(m);
    if (kIsQuantized<Fused> && fused.epilogue.weight_scales.empty())
      return "the weights' scales are not for output channels";
    Inputs inputs;
    for (const Value value : values)
      inputs.Add(m.type(value), IsConstant(m, value) ? *m.constant(value) : Tensor());
    return limits ? limits(fused, inputs, m.options()) : "";
  };
  registry.AddPattern({.name = StrCat(decltype(Fused::base)::kName, suffix),
                       .backend = std::string(backend),
                       .priority = priority,
                       .term = term,
                       .refusal = refusal,
                       .rewrite = [](const Match& m, Rewriter& r) {
                         const auto [fused, values] = Assemble<Fused>(m);
                         return r.Add(fused, values);
                       }});
}

// Adds the two patterns that make `Quantized`, an Int8 or an Integer op. `weights` is a dequantize.
template <class Quantized>
void AddQuantizedPatterns(Registry& registry, std::string_view backend, const FusionLimits& limits,
                          const Term& weights, int priority, int residual_priority) {
  const Term head =
      Term::Of<decltype(Quantized::base)>({DequantizedTensor(), weights.As("weights").Shared()})
          .As("head");
  const Term previous = Term::Previous();
  constexpr bool kIsInteger = std::is_same_v<Quantized, Integer<decltype(Quantized::base)>>;
  const Term chain = RoundedSteps(kIsInteger ? MaybeQuantizedOperand() : Term::Any());
  const Term bias = Term::Optional(
      BinaryStep(Term::Of<Add>({previous, Term::Any().Where(IsConstant)}).AnyOrder()));
  const Term residual = Term::Of<Add>({previous, QuantizedOperand()}).AnyOrder().As("step");
  AddPattern<Quantized>(
      registry, backend, "_int8_residual", residual_priority,
      head.Then(bias).Then(RoundingStep()).Then(residual).Then(chain).Then(QuantizeStep()), limits);
  AddPattern<Quantized>(registry, backend, "_int8", priority,
                        head.Then(chain).Then(Term::Optional(QuantizeStep())), limits);
}

template <class Base>
void AddPatternsFor(Registry& registry, std::string_view backend, const FusionLimits& limits) {
  const Term weights = Term::Of<Dequantize>().Where(
      IsSymmetricS8, "weights must be s8, with constant scales and no zero point");
  AddQuantizedPatterns<Int8<Base>>(registry, backend, limits, weights, 20, 30);
  const Term floats = Term::Of<Base>().As("head").Where(
      [](const Match& m, Value v) { return IsFloat(m.type(v).dtype); });
  AddPattern<Fused<Base>>(registry, backend, "_float", 10,
                          floats.Then(Term::Repeat(PostOpStep(), 1, kLongestChain)), limits);
}

}  // namespace

void AddIntegerPatterns(Registry& registry, std::string_view backend, const FusionLimits& limits) {
  const Term weights = Term::Of<Dequantize>().Where(
      HasChannelZeroPoints,
      "weights must be constant and have 8 bits, with zero points like their scales");
  FusibleOps::ForEach([&]<class Base>() {
    AddQuantizedPatterns<Integer<Base>>(registry, backend, limits, weights, 18, 19);
  });
}

// Its priority is below that of the int8 patterns and above that of the float ones. So a pair that
// no int8 op has taken can still become a post-op.
void RegisterRoundingPattern(Registry& registry) {
  const auto undoes = [](const Match& m, Value v) {
    const Quantization down = QuantizationOf(m, m["down"]);
    const Quantization up = QuantizationOf(m, v);
    return down.scale == up.scale && down.zero_point == up.zero_point;
  };
  const Term down = Term::Of<Quantize>().As("down").Where(IsPerTensor);
  registry.AddPattern({.name = "rounding",
                       .priority = 15,
                       .term = Term::Of<Dequantize>({down}).Where(IsPerTensor).Where(undoes),
                       .rewrite = [](const Match& m, Rewriter& r) {
                         const FakeQuantize rounding{QuantizationOf(m, m["down"]).scale,
                                                     LowestStep(m, m["down"])};
                         return r.Add(rounding, {m.inputs(m["down"])[0]});
                       }});
}

}  // namespace internal

void AddFusionPatterns(Registry& registry, std::string_view backend, const FusionLimits& limits) {
  internal::FusibleOps::ForEach(
      [&]<class Base>() { internal::AddPatternsFor<Base>(registry, backend, limits); });
}

}  // namespace oarlock
