// The handlers for binary arithmetic, for add_n, and for prelu and its gradient.

#include "oarlock/framework/ops/tensor/lists.h"
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/layout/broadcast.h"

namespace oarlock::onednn::internal {
namespace {

// Returns the dims under which one operand of the loops is row-major, with 1 where it is broadcast.
Dims CompactDims(const std::vector<Loop>& loops, int operand) {
  Dims dims;
  for (const Loop& loop : loops) dims.push_back(loop.strides[operand] == 0 ? 1 : loop.extent);
  return dims;
}

// Returns the first description that `describe(full, small)` gives for the result and for loop
// operand `operand`. oneDNN recognises its fast broadcasts by their place among N, C and the
// spatial axes. So the compact dims are tried as they are, and with an axis of size 1 before or
// after them.
template <class Describe>
auto DescribeBroadcast(DType dtype, const BroadcastPlan& plan, int operand,
                       const Describe& describe) {
  const auto attempt = [&](const Dims& before, const Dims& after) {
    const auto desc = [&](int i) {
      return PlainDesc(dtype, Concatenate(Concatenate(before, CompactDims(plan.loops, i)), after));
    };
    return describe(desc(0), desc(operand));
  };
  if (auto pd = attempt({}, {})) return pd;
  if (auto pd = attempt({1}, {})) return pd;
  return attempt({}, {1});
}

// oneDNN has no fast code for a broadcast that needs more nested loops than this.
constexpr size_t kMaxLoops = 4;
constexpr std::string_view kTooManyLoops = "oneDNN has only reference code for this broadcast";

struct BinaryHandler : Handler<dnnl::binary> {
  static Prepared Prepare(BinaryKind kind, PrepareContext& p) {
    const Algorithm algorithm = AlgorithmFor(kind);
    if (!algorithm.refusal.empty()) return Decline(algorithm.refusal);

    // oneDNN's fast code broadcasts only its second operand, so the operands are swapped if need
    // be. A swapped subtraction is then negated.
    const Dims& dims = p.output(0).dims;
    const int full = p.input(0).dims == dims ? 0 : 1;
    const int small = 1 - full;
    if (p.input(full).dims != dims) {
      return Decline("both operands broadcast, which oneDNN runs as reference code");
    }
    dnnl::primitive_attr attributes;
    if (full == 1 && kind == BinaryKind::kDiv) {
      return Decline("the dividend broadcasts, which oneDNN runs as reference code");
    }
    if (full == 1 && kind == BinaryKind::kSub) {
      dnnl::post_ops negate;
      negate.append_eltwise(dnnl::algorithm::eltwise_linear, -1, 0);
      attributes.set_post_ops(negate);
    }

    const BroadcastPlan plan = PlanBroadcast(p.input(0), p.input(1));
    if (plan.loops.size() > kMaxLoops) return Decline(kTooManyLoops);
    const auto pd = DescribeBroadcast(
        p.input(0).dtype, plan, 1 + small, [&](const auto& whole, const auto& part) {
          return DescribeWith(attributes, algorithm.id, whole, part, whole);
        });
    Prepared prepared = Bind(p, pd,
                             {Reshaped(In(full, DNNL_ARG_SRC_0, plan.inputs[full])),
                              Reshaped(In(small, DNNL_ARG_SRC_1, plan.inputs[small])),
                              Reshaped(Out(0, DNNL_ARG_DST, plan.output))});
    if (algorithm.range) prepared.OnlyFor(0, *algorithm.range).OnlyFor(1, *algorithm.range);
    return prepared.MayAlias(0, full);
  }
};

struct SumHandler : Handler<dnnl::sum> {
  static Prepared Prepare(const AddN&, PrepareContext& p) {
    if (p.num_inputs() > kMaxInputs) return Decline("oneDNN takes at most ", kMaxInputs, " inputs");
    const Layout layout = DenseLike(p.input(0));
    const auto flat = PlainDesc(p.input(0).dtype, {NumElements(p.input(0).dims)});
    std::vector<Argument> arguments = {Out(0, DNNL_ARG_DST, layout)};
    for (int i = 0; i < p.num_inputs(); ++i)
      arguments.push_back(In(i, DNNL_ARG_MULTIPLE_SRC + i, layout));
    return Bind(
        p, Describe(flat, std::vector<float>(p.num_inputs(), 1), std::vector(p.num_inputs(), flat)),
        arguments);
  }
};

struct PreluHandler : Handler<dnnl::prelu_forward> {
  static Prepared Prepare(const Prelu&, PrepareContext& p) {
    if (NumElements(p.input(1).dims) == 1 && NumElements(p.input(0).dims) > 1) {
      const Tensor* slope = p.constant(1);
      if (slope == nullptr) return Decline("oneDNN runs one variable slope as reference code");
      return PrepareEltwise({UnaryKind::kLeakyRelu, *slope->raw<float>()}, p);
    }
    const BroadcastPlan plan = PlanBroadcast(p.input(0), p.input(1));
    if (plan.loops.size() > kMaxLoops) return Decline(kTooManyLoops);
    const auto pd = DescribeBroadcast(
        p.input(0).dtype, plan, 2,
        [](const auto& x, const auto& slope) { return Describe(kInference, x, slope, x); });
    return Bind(p, pd,
                {Reshaped(In(0, DNNL_ARG_SRC, plan.inputs[0])),
                 Reshaped(In(1, DNNL_ARG_WEIGHTS, plan.inputs[1])),
                 Reshaped(Out(0, DNNL_ARG_DST, plan.output))})
        .OnlyFor(1, kFinite);
  }
};

struct PreluGradHandler : Handler<dnnl::prelu_backward> {
  static Prepared Prepare(const PreluGrad&, PrepareContext& p) {
    if (!IsWanted(p.output(0)) || !IsWanted(p.output(1)))
      return Decline("oneDNN always computes both gradients");
    const BroadcastPlan plan = PlanBroadcast(p.input(0), p.input(1));
    if (plan.loops.size() > kMaxLoops) return Decline(kTooManyLoops);
    const auto pd =
        DescribeBroadcast(p.input(0).dtype, plan, 2, [](const auto& x, const auto& slope) {
          const auto forward = Handler<dnnl::prelu_forward>::Describe(kTraining, x, slope, x);
          return forward ? Describe(x, slope, x, slope, x, *forward) : std::nullopt;
        });
    return Bind(p, pd,
                {Reshaped(In(0, DNNL_ARG_SRC, plan.output)),
                 Reshaped(In(1, DNNL_ARG_WEIGHTS, plan.inputs[1])),
                 Reshaped(In(2, DNNL_ARG_DIFF_DST, plan.output)),
                 Reshaped(Out(0, DNNL_ARG_DIFF_SRC, plan.output)),
                 Reshaped(Out(1, DNNL_ARG_DIFF_WEIGHTS, plan.inputs[1]))})
        .OnlyFor(0, kModerate)
        .OnlyFor(1, kModerate)
        .OnlyFor(2, kModerate);
  }
};

}  // namespace

// Only f32 is registered. oneDNN converts integers to f32 to compute on them, which loses digits.
void RegisterElementwise(Registry& registry) {
  Family<Add, Sub, Mul, Div, Min, Max>::ForEach([&]<class T>() {
    registry.AddKernel<T>(kOnednnBackend, "binary", F32AndBf16(), [](const T&, PrepareContext& p) {
      return BinaryHandler::Prepare(T::kKind, p);
    });
  });
  registry.AddKernel<AddN>(kOnednnBackend, "sum", F32AndBf16(), SumHandler::Prepare);
  registry.AddKernel<Prelu>(kOnednnBackend, "prelu", {DType::kF32}, PreluHandler::Prepare);
  registry.AddKernel<PreluGrad>(kOnednnBackend, "prelu_backward", {DType::kF32},
                                PreluGradHandler::Prepare);
}

}  // namespace oarlock::onednn::internal
