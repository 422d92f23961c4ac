// These patterns use three labels. "head" is the convolution or the matmul, each "step" is an op
// after it, and "residual" is an 8-bit tensor that is added to its result.

#include "oarlock/framework/passes/fusion.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "oarlock/framework/ops/quantized/quantize.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock {
namespace internal {
namespace {

// This is longer than any backend's own limit, so that `explain` shows the backend's reason.
constexpr int kLongestChain = 48;

// Reads the scale and the zero point of a quantize or a dequantize that has one of each.
Quantization QuantizationOf(const Match& m, Value value) {
  const std::vector<Value>& in = m.inputs(value);
  return {static_cast<float>(*ScalarOf(m, in[1])), static_cast<int>(*ScalarOf(m, in[2]))};
}

// Returns the lowest value that a quantize can give, in steps of its scale from zero.
double LowestStep(const Match& m, Value quantize) {
  return (m.type(quantize).dtype == DType::kI8 ? -128 : 0) - QuantizationOf(m, quantize).zero_point;
}

// Says whether a quantize or a dequantize has 8 bits, and one constant scale and zero point.
bool IsPerTensor(const Match& m, Value value) {
  const std::vector<Value>& in = m.inputs(value);
  const std::optional<double> scale = ScalarOf(m, in[1]);
  return Is8Bit(m.type(in[2]).dtype) && ScalarOf(m, in[2]) && scale && *scale > 1e-15 &&
         *scale < 1e15;
}

bool IsSymmetricS8(const Match& m, Value weights) {
  const std::vector<Value>& in = m.inputs(weights);
  const std::vector<double> zero_points = ValuesOf(m, in[2]);
  return m.type(in[0]).dtype == DType::kI8 && IsConstant(m, in[1]) && IsConstant(m, in[2]) &&
         std::ranges::count(zero_points, 0.0) == std::ssize(zero_points);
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

// Writes a quantize and the dequantize that follows it as post-ops on floats.
void AppendRounding(const Match& m, Value dequantize, std::vector<PostOp>& post_ops) {
  const Value quantize = m.inputs(dequantize)[0];
  const Quantization down = QuantizationOf(m, quantize);
  const Quantization up = QuantizationOf(m, dequantize);
  const double lowest = LowestStep(m, quantize);
  post_ops.insert(post_ops.end(),
                  {{Scale{1.0 / down.scale}},
                   {Round{}},
                   {Clip{lowest, lowest + 255}},
                   {Scale{up.scale, 1.0 * (down.zero_point - up.zero_point) * up.scale}}});
}

// Makes the fused op for a match, with its inputs.
template <class Fused>
std::pair<Fused, std::vector<Value>> Assemble(const Match& m) {
  Value last = m["head"];
  Fused fused{m.op(last).template As<decltype(Fused::base)>()};
  Epilogue& epilogue = fused.epilogue;
  std::vector<Value> inputs = m.inputs(last);
  if constexpr (Fused::kInt8) {
    epilogue.input = QuantizationOf(m, inputs[0]);
    epilogue.weight_scales = WeightScales(m, fused.base);
    for (const int i : {0, 1}) inputs[i] = m.inputs(inputs[i])[0];
  }
  std::vector<Value> residuals = m.All("residual");
  for (const Value step : m.All("step")) {
    const Op& op = m.op(step);
    const std::vector<Value>& in = m.inputs(step);
    if (op.TryAs<Dequantize>() != nullptr) {
      AppendRounding(m, step, epilogue.post_ops);
    } else if (op.TryAs<Quantize>() != nullptr) {
      epilogue.output = QuantizationOf(m, step);
      epilogue.output_dtype = m.type(step).dtype;
    } else if (in.size() == 1) {
      epilogue.post_ops.push_back({op});
    } else {
      const bool reversed = in[0] != last;
      const Value operand = in[reversed ? 0 : 1];
      const bool residual = !residuals.empty() && operand == residuals[0];
      if (residual) residuals.clear();
      epilogue.post_ops.push_back(
          {op, reversed, residual ? std::optional(QuantizationOf(m, operand)) : std::nullopt});
      inputs.push_back(residual ? m.inputs(operand)[0] : operand);
    }
    last = step;
  }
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
    if (Fused::kInt8 && fused.epilogue.weight_scales.empty())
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

template <class Base>
void AddPatternsFor(Registry& registry, std::string_view backend, const FusionLimits& limits) {
  const Term previous = Term::Previous();
  const Term any = Term::Any();
  const auto binary = [](const Term& term) {
    return term.As("step").Where(
        [](const Match& m, Value v) { return m.type(v).dims == m.type(m["head"]).dims; },
        "its other operand makes the result larger");
  };
  const Term step =
      Term::Either({Term::Of(NamesIn<ActivationOps>()).As("step"),
                    binary(Term::Of<Add, Sub, Mul, Div, Min, Max, Pow>({previous, any}).AnyOrder()),
                    binary(Term::Of<Prelu>({previous, any}))});

  const auto per_tensor = [](const Term& term) {
    return term.Where(IsPerTensor, "it needs 8 bits, and one constant scale and zero point");
  };
  const Term data = per_tensor(Term::Of<Dequantize>()).Shared();
  const Term weights = Term::Of<Dequantize>().As("weights").Shared().Where(
      IsSymmetricS8, "weights must be s8, with constant scales and no zero point");
  const Term head = Term::Of<Base>({data, weights}).As("head");
  const Term quantize = per_tensor(Term::Of<Quantize>({previous}));
  // Quantisation tools put a quantize and a dequantize after every op.
  const Term rounding =
      Term::Optional(quantize.Then(per_tensor(Term::Of<Dequantize>({previous})).As("step")));
  const Term chain = Term::Repeat(rounding.Then(step), 0, kLongestChain);
  const Term bias =
      Term::Optional(binary(Term::Of<Add>({previous, any.Where(IsConstant)}).AnyOrder()));
  const Term whole =
      data.Where([](const Match& m, Value v) { return m.type(v).dims == m.type(m["head"]).dims; },
                 "the residual has another shape");
  const Term residual = Term::Of<Add>({previous, whole.As("residual")}).AnyOrder().As("step");

  AddPattern<Int8<Base>>(
      registry, backend, "_int8_residual", 30,
      head.Then(bias).Then(rounding).Then(residual).Then(chain).Then(quantize.As("step")), limits);
  AddPattern<Int8<Base>>(registry, backend, "_int8", 20,
                         head.Then(chain).Then(Term::Optional(quantize.As("step"))), limits);
  const Term floats = Term::Of<Base>().As("head").Where(
      [](const Match& m, Value v) { return IsFloat(m.type(v).dtype); });
  AddPattern<Fused<Base>>(registry, backend, "_float", 10,
                          floats.Then(Term::Repeat(step, 1, kLongestChain)), limits);
}

}  // namespace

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
