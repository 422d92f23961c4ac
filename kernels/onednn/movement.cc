// The handlers that only move data: reorder, concat, split, the channel shuffle, and the gradients
// of concat and of a sum.

#include "oarlock/framework/core/reorder.h"
#include "oarlock/framework/ops/math/reduce.h"
#include "oarlock/framework/ops/nn/channels.h"
#include "oarlock/framework/ops/tensor/lists.h"
#include "oarlock/framework/ops/tensor/shape.h"
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/kernels/onednn/handler.h"
#include "oarlock/layout/axis_plans.h"
#include "oarlock/layout/views.h"

namespace oarlock::onednn::internal {
namespace {

struct ReorderHandler : Handler<dnnl::reorder> {
  static Prepared Prepare(const Reorder& op, PrepareContext& p) {
    const TensorDesc& from = p.input(0);
    const TensorDesc to(from.type(), op.Target(from.dims));
    if (IsPadded(from)) return Decline("oneDNN may copy what lies in the padding");
    if (MayOverlapItself(from) || ExtentOf(from).begin < 0 || ExtentOf(to).begin < 0) {
      return Decline("oneDNN takes no strides that run backwards or overlap");
    }
    auto pd = Describe(Desc(from), Engine(), Desc(to));
    // oneDNN's general reorder is a scalar loop, although its name does not mark it as reference
    // code.
    if (pd && !std::string_view(pd->impl_info_str()).starts_with("jit")) pd.reset();
    return Bind(p, pd, {In(0, DNNL_ARG_FROM, from.layout), Out(0, DNNL_ARG_TO, to.layout)});
  }
};

struct ConcatHandler : Handler<dnnl::concat> {
  static Prepared Prepare(const Concat& op, PrepareContext& p) {
    if (p.num_inputs() > kMaxInputs) return Decline("oneDNN takes at most ", kMaxInputs, " inputs");
    const std::vector<Geometry> inputs(p.inputs().begin(), p.inputs().end());
    const TensorType& y = p.output(0);
    const ConcatPlan plan = PlanConcat(inputs, NormalizeAxis(op.axis, y.rank()), y.dims);
    std::vector<dnnl::memory::desc> sources;
    std::vector<Argument> arguments = {Reshaped(Out(0, DNNL_ARG_DST, plan.output))};
    for (int i = 0; i < p.num_inputs(); ++i) {
      sources.push_back(PlainDesc(y.dtype, {plan.rows, plan.widths[i]}));
      arguments.push_back(Reshaped(In(i, DNNL_ARG_MULTIPLE_SRC + i, plan.inputs[i])));
    }
    const auto result = PlainDesc(y.dtype, {plan.rows, NumElements(y.dims) / plan.rows});
    return Bind(p, Describe(result, 1, sources), arguments);
  }
};

// Each part is a reorder from a view of x.
struct SplitHandler : Handler<dnnl::reorder> {
  static Prepared Prepare(const Split& op, PrepareContext& p) {
    constexpr int kMostParts = 16;
    if (p.num_outputs() > kMostParts)
      return Decline("it would take a primitive for each of many parts");
    const TensorDesc x(p.input(0).type(), PlainLike(p.input(0)));
    const int axis = NormalizeAxis(op.axis, x.rank());
    Dims starts = Dims::Filled(x.rank(), 0);
    std::vector<Call> calls;
    for (int i = 0; i < p.num_outputs(); starts[axis] += p.output(i++).dims[axis]) {
      const TensorDesc part(p.output(i), PlainLike(x, p.output(i).dims));
      if (part.dims.Contains(0)) continue;
      const auto view = Desc(x).submemory_desc(ToDnnl(part.dims), ToDnnl(starts));
      calls.push_back(
          {Describe(view, Engine(), Desc(part)),
           {Viewed(0, DNNL_ARG_FROM, x.layout, view), Out(i, DNNL_ARG_TO, part.layout)}});
    }
    return BindChain(p, calls);
  }
};

// oneDNN has generated code for a shuffle only where the channels are blocked.
struct ShuffleHandler : Handler<dnnl::shuffle_forward> {
  static Prepared Prepare(const ChannelShuffle& op, PrepareContext& p) {
    const TensorDesc x(p.input(0).type(), DenseLike(p.input(0)));
    const auto md = Desc(x);
    const auto per_group = static_cast<int>(x.dims[1] / op.groups);
    const bool fits = x.layout.blocked() && !md.is_zero() && NumElements(x.dims) < 1 << 28;
    return Bind(p, fits ? Describe(kInference, md, md, 1, per_group) : std::nullopt,
                {In(0, DNNL_ARG_SRC, x.layout), Out(0, DNNL_ARG_DST, x.layout)});
  }
};

// These gradients are just a copy from a view of the upstream gradient: a slice for a concat, and a
// broadcast for a sum.
struct CopyGradHandler : Handler<dnnl::reorder> {
  static Prepared Copy(PrepareContext& p, int input, const Layout& layout,
                       const dnnl::memory::desc& view, const Layout& result) {
    return Bind(p, Describe(view, Engine(), Desc({p.output(0), result})),
                {Viewed(input, DNNL_ARG_FROM, layout, view), Out(0, DNNL_ARG_TO, result)});
  }

  static Prepared OfConcat(const ConcatGrad& op, PrepareContext& p) {
    const TensorDesc dy(p.input(0).type(), PlainLike(p.input(0)));
    const Dims& part = p.output(0).dims;
    Dims starts = Dims::Filled(dy.rank(), 0);
    starts[NormalizeAxis(op.axis, dy.rank())] = op.start;
    return Copy(p, 0, dy.layout, Desc(dy).submemory_desc(ToDnnl(part), ToDnnl(starts)),
                PlainLike(dy, part));
  }

  static Prepared OfSum(const ReduceSumGrad&, PrepareContext& p) {
    const TensorDesc& x = p.input(0);
    const Geometry dy{p.input(1).dims, PlainLike(x, p.input(1).dims)};
    if (NumElements(dy.dims) == 1) return Decline("oneDNN takes a view of one element to be empty");
    return Copy(p, 1, dy.layout, Desc({x.type(), BroadcastView(dy, x.dims).layout}), DenseLike(x))
        .Want(0, x.layout);
  }
};

}  // namespace

// i32 is not registered, because oneDNN's transposing reorder converts it to f32 and loses digits.
void RegisterMovement(Registry& registry) {
  const std::vector<DType> dtypes = {DType::kF32, DType::kI8, DType::kU8};
  registry.AddKernel<Reorder>(kOnednnBackend, "reorder", dtypes, ReorderHandler::Prepare);
  registry.AddKernel<Concat>(kOnednnBackend, "concat", dtypes, ConcatHandler::Prepare);
  registry.AddKernel<Split>(kOnednnBackend, "reorder", dtypes, SplitHandler::Prepare);
  registry.AddKernel<ChannelShuffle>(kOnednnBackend, "shuffle", {DType::kF32},
                                     ShuffleHandler::Prepare);
  registry.AddKernel<ConcatGrad>(kOnednnBackend, "reorder", {DType::kF32},
                                 CopyGradHandler::OfConcat);
  registry.AddKernel<ReduceSumGrad>(kOnednnBackend, "reorder", {DType::kF32},
                                    CopyGradHandler::OfSum);
}

}  // namespace oarlock::onednn::internal
