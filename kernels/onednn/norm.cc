// The handlers for batch, layer, group and local response normalisation, and the gradients of the
// first two.

#include "oarlock/framework/ops/family.h"
#include "oarlock/framework/ops/nn/batch_norm.h"
#include "oarlock/framework/ops/nn/channels.h"
#include "oarlock/framework/ops/nn/group_norm.h"
#include "oarlock/framework/ops/nn/layer_norm.h"
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/kernels/onednn/handler.h"
#include "oarlock/layout/axis_plans.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::onednn::internal {
namespace {

using Flags = dnnl::normalization_flags;

const Flags kAffine = Flags::use_scale | Flags::use_shift;

// Returns the layout of a contiguous vector, such as a scale or a bias.
Layout Flat() { return Layout({1}); }

// Returns `describe(descriptor)` for the first form of x that oneDNN accepts, and sets `layout` to
// the layout that x must have for it.
template <class Describe>
auto DescribeImage(const TensorDesc& x, Layout& layout, const Describe& describe) {
  layout = DenseLike(x);
  if (auto pd = layout.blocked() ? describe(Desc({x.type(), layout})) : std::nullopt) return pd;
  // A tensor of any rank and axis order can be seen as an image of one column, with its channels
  // either first or last.
  layout = SplittableLike(x, 1);
  const AxisSplit s = SplitAround({x.dims, layout}, 1);
  const Dims last = {1, s.length, s.outer, 1};
  return describe(s.inner == 1 ? Desc({{x.dtype, last}, Layout::ChannelsLast(last)})
                               : PlainDesc(x.dtype, {s.outer, s.length, s.inner, 1}));
}

// Returns why oneDNN must not compute the per-channel sums of x, or "".
std::string SumRefusal(const TensorDesc& x) {
  if (x.dims.Contains(0)) return std::string(kEmptyOperand);
  const int64_t count = NumElements(x.dims) / x.dims[1];
  return count > kMaxSumLength ? DriftRefusal(count) : "";
}

// Adds the arguments for the gradients of the scale and the bias, which are outputs 1 and 2. oneDNN
// always writes both, so one that is not wanted goes to a temporary.
void AppendAffineGradients(const PrepareContext& p, std::vector<Argument>& arguments) {
  for (const auto& [i, id] : {std::pair(1, DNNL_ARG_DIFF_SCALE), std::pair(2, DNNL_ARG_DIFF_SHIFT)})
    arguments.push_back(IsWanted(p.output(i)) ? Out(i, id, Flat()) : Temporary(-i, id));
}

// oneDNN does not correct the rounding of its mean, and a norm divides that error by the deviation.
// So its result is kept only where the means lie within a few deviations of zero.
bool AreCentred(const float* means, const float* variances, int64_t count, double epsilon) {
  constexpr float kMaxDeviations = 8;
  for (int64_t i = 0; i < count; ++i) {
    const float most =
        kMaxDeviations * kMaxDeviations * (variances[i] + static_cast<float>(epsilon));
    if (!(means[i] * means[i] <= most && std::isfinite(most))) return false;
  }
  return true;
}

// Returns the AreCentred test for a kernel whose first two temporaries are the means and the
// variances of its rows.
KernelCondition RowsAreCentred(int64_t rows, double epsilon) {
  const size_t padded_rows = AlignUp(rows * sizeof(float)) / sizeof(float);
  return [=](ExecutionContext& c) {
    const float* means = c.scratch<float>();
    return AreCentred(means, means + padded_rows, rows, epsilon);
  };
}

constexpr std::string_view kAlwaysData = "oneDNN always computes the gradient of x";

struct BatchNormTrainingHandler : Handler<dnnl::batch_normalization_forward> {
  static Prepared Prepare(const BatchNormTraining& op, PrepareContext& p) {
    if (const std::string why = SumRefusal(p.input(0)); !why.empty()) return Decline(why);
    Layout layout;
    const Description pd = DescribeImage(p.input(0), layout, [&](const dnnl::memory::desc& md) {
      return Describe(kTraining, md, md, static_cast<float>(op.epsilon), kAffine);
    });
    return Bind(p, pd,
                {Reshaped(In(0, DNNL_ARG_SRC, layout)), In(1, DNNL_ARG_SCALE, Flat()),
                 In(2, DNNL_ARG_SHIFT, Flat()), Reshaped(Out(0, DNNL_ARG_DST, layout)),
                 Out(1, DNNL_ARG_MEAN, Flat()), Out(2, DNNL_ARG_VARIANCE, Flat())})
        .OnlyFor(1, kFinite)
        .KeepIf([epsilon = op.epsilon](ExecutionContext& c) {
          return AreCentred(c.output(1).raw<float>(), c.output(2).raw<float>(), c.output(1).size(),
                            epsilon);
        });
  }
};

struct BatchNormGradHandler : Handler<dnnl::batch_normalization_backward> {
  static Prepared Prepare(const BatchNormTrainingGrad& op, PrepareContext& p) {
    if (const std::string why = SumRefusal(p.input(0)); !why.empty()) return Decline(why);
    if (!IsWanted(p.output(0))) return Decline(kAlwaysData);
    const auto epsilon = static_cast<float>(op.forward.epsilon);
    Layout layout;
    const Description pd = DescribeImage(p.input(0), layout, [&](const dnnl::memory::desc& md) {
      const auto forward =
          Handler<dnnl::batch_normalization_forward>::Describe(kTraining, md, md, epsilon, kAffine);
      return forward ? Describe(dnnl::prop_kind::backward, md, md, md, epsilon, kAffine, *forward)
                     : std::nullopt;
    });
    std::vector<Argument> arguments = {
        Reshaped(In(0, DNNL_ARG_SRC, layout)), Reshaped(In(1, DNNL_ARG_DIFF_DST, layout)),
        In(2, DNNL_ARG_SCALE, Flat()),         In(3, DNNL_ARG_MEAN, Flat()),
        In(4, DNNL_ARG_VARIANCE, Flat()),      Reshaped(Out(0, DNNL_ARG_DIFF_SRC, layout))};
    // The gradient of x needs these two sums anyway, so computing them costs nothing.
    AppendAffineGradients(p, arguments);
    return Bind(p, pd, arguments).OnlyFor(2, kFinite).MayAlias(0, 1);
  }
};

struct BatchNormHandler : Handler<dnnl::batch_normalization_forward> {
  static Prepared Prepare(const BatchNorm& op, PrepareContext& p) {
    Layout layout;
    const Description pd = DescribeImage(p.input(0), layout, [&](const dnnl::memory::desc& md) {
      return Describe(kInference, md, md, static_cast<float>(op.epsilon),
                      Flags::use_global_stats | kAffine);
    });
    return Bind(p, pd,
                {Reshaped(In(0, DNNL_ARG_SRC, layout)), In(1, DNNL_ARG_SCALE, Flat()),
                 In(2, DNNL_ARG_SHIFT, Flat()), In(3, DNNL_ARG_MEAN, Flat()),
                 In(4, DNNL_ARG_VARIANCE, Flat()), Reshaped(Out(0, DNNL_ARG_DST, layout))})
        .OnlyFor(4, {.low = 0})  // oneDNN 3.6 loses the NaN that a negative variance gives.
        .MayAlias(0, 0);
  }
};

struct LayerNormHandler : Handler<dnnl::layer_normalization_forward> {
  static Prepared Prepare(const LayerNorm& op, PrepareContext& p) {
    const TensorDesc& x = p.input(0);
    const Layout layout = SplittableLike(x, x.rank() - 1);
    const AxisSplit s = SplitAround({x.dims, layout}, x.rank() - 1);
    if (s.inner > 1) return Decline("oneDNN runs an axis that is not innermost as reference code");
    if (s.length > kMaxSumLength) return Decline(DriftRefusal(s.length));
    const auto md = PlainDesc(x.dtype, {s.outer, s.length});
    const auto pd = Describe(kTraining, md, md, static_cast<float>(op.epsilon), kAffine);
    return Bind(p, pd,
                {Reshaped(In(0, DNNL_ARG_SRC, layout)), In(1, DNNL_ARG_SCALE, Flat()),
                 In(2, DNNL_ARG_SHIFT, Flat()), Reshaped(Out(0, DNNL_ARG_DST, layout)),
                 Temporary(0, DNNL_ARG_MEAN), Temporary(1, DNNL_ARG_VARIANCE)})
        .KeepIf(RowsAreCentred(s.outer, op.epsilon));
  }
};

// oneDNN's gradient needs each row's mean and variance, so the forward primitive runs first to
// compute them. Its result goes to output 0, which the gradient then overwrites.
struct LayerNormGradHandler : Handler<dnnl::layer_normalization_backward> {
  static Prepared Prepare(const LayerNormGrad& op, PrepareContext& p) {
    if (!IsWanted(p.output(0))) return Decline(kAlwaysData);
    const TensorDesc& x = p.input(0);
    const Layout layout = WithInnermost(x, x.rank() - 1);
    const auto md = PlainDesc(x.dtype, {NumElements(x.dims) / x.dims.back(), x.dims.back()});
    const auto epsilon = static_cast<float>(op.epsilon);
    const bool affine = IsWanted(p.output(1)) || IsWanted(p.output(2));
    const auto forward = Handler<dnnl::layer_normalization_forward>::Describe(kTraining, md, md,
                                                                              epsilon, Flags::none);
    const auto pd =
        forward ? Describe(affine ? dnnl::prop_kind::backward : dnnl::prop_kind::backward_data, md,
                           md, md, epsilon, kAffine, *forward)
                : std::nullopt;
    if (!pd) return Bind(p, pd, {});
    const std::vector<Argument> shared = {Reshaped(In(0, DNNL_ARG_SRC, layout)),
                                          Temporary(0, DNNL_ARG_MEAN),
                                          Temporary(1, DNNL_ARG_VARIANCE)};
    Call first{*forward, shared};
    first.arguments.push_back(Reshaped(Out(0, DNNL_ARG_DST, layout)));
    Call second{*pd, shared};
    second.arguments.insert(second.arguments.end(), {Reshaped(In(1, DNNL_ARG_DIFF_DST, layout)),
                                                     In(2, DNNL_ARG_SCALE, Flat()),
                                                     Reshaped(Out(0, DNNL_ARG_DIFF_SRC, layout))});
    // The gradient does not depend on the bias, but oneDNN 3.6 wants an argument for it.
    if (!pd->query_md(dnnl::query::exec_arg_md, DNNL_ARG_SHIFT).is_zero())
      second.arguments.push_back(In(2, DNNL_ARG_SHIFT, Flat()));
    if (affine) AppendAffineGradients(p, second.arguments);
    return BindChain(p, {first, second}).KeepIf(RowsAreCentred(md.get_dims()[0], op.epsilon));
  }
};

// oneDNN has generated code only for channels-last, and other layouts do not repay two reorders.
struct GroupNormHandler : Handler<dnnl::group_normalization_forward> {
  static Prepared Prepare(const GroupNorm& op, PrepareContext& p) {
    const TensorDesc& x = p.input(0);
    const Layout layout = Layout::ChannelsLast(x.dims);
    if (!Equivalent({x.dims, PlainLike(x)}, layout)) return Decline("x is not channels-last");
    const int64_t rows = x.dims[0] * op.groups;
    const int64_t length = NumElements(x.dims) / rows;
    if (length > kMaxSumLength) return Decline(DriftRefusal(length));
    const Dims image = {x.dims[0], x.dims[1], NumElements(x.dims.Slice(2, x.rank()))};
    const auto md = Desc({{x.dtype, image}, Layout::ChannelsLast(image)});
    Description pd =
        Describe(kTraining, md, md, op.groups, static_cast<float>(op.epsilon), kAffine);
    if (pd && !std::string_view(pd->impl_info_str()).starts_with("jit")) pd.reset();
    return Bind(p, pd,
                {In(0, DNNL_ARG_SRC, layout), In(1, DNNL_ARG_SCALE, Flat()),
                 In(2, DNNL_ARG_SHIFT, Flat()), Out(0, DNNL_ARG_DST, layout),
                 Temporary(0, DNNL_ARG_MEAN), Temporary(1, DNNL_ARG_VARIANCE)})
        .OnlyFor(1, kModerate)
        .KeepIf(RowsAreCentred(rows, op.epsilon));
  }
};

struct LrnHandler : Handler<dnnl::lrn_forward> {
  static Prepared Prepare(const Lrn& op, PrepareContext& p) {
    if (op.size % 2 == 0) return Decline("oneDNN places a window of even size otherwise");
    // oneDNN's generated code cubes the base, which must therefore stay moderate.
    if (!(op.alpha >= 0 && op.alpha <= 1 && op.bias >= 1e-3 && op.bias <= 1e3))
      return Decline("oneDNN is given only an ordinary alpha and bias");
    const TensorDesc& x = p.input(0);
    const Dims image = {x.dims[0], x.dims[1], 1, NumElements(x.dims.Slice(2, x.rank()))};
    const auto md = Desc({{x.dtype, image}, Layout::ChannelsLast(image)});
    const auto pd = Describe(kInference, dnnl::algorithm::lrn_across_channels, md, md, op.size,
                             static_cast<float>(op.alpha), static_cast<float>(op.beta),
                             static_cast<float>(op.bias));
    const Layout layout = Layout::ChannelsLast(x.dims);
    return Bind(p, pd, {In(0, DNNL_ARG_SRC, layout), Out(0, DNNL_ARG_DST, layout)})
        .OnlyFor(0, ValueRange::UpTo(1e5));
  }
};

}  // namespace

void RegisterNorms(Registry& registry) {
  registry.AddKernel<GroupNorm>(kOnednnBackend, "group_normalization", {DType::kF32},
                                GroupNormHandler::Prepare);
  registry.AddKernel<Lrn>(kOnednnBackend, "lrn", {DType::kF32}, LrnHandler::Prepare);
  registry.AddKernel<BatchNormTraining>(kOnednnBackend, "batch_normalization", {DType::kF32},
                                        BatchNormTrainingHandler::Prepare);
  registry.AddKernel<BatchNormTrainingGrad>(kOnednnBackend, "batch_normalization_backward",
                                            {DType::kF32}, BatchNormGradHandler::Prepare);
  registry.AddKernel<LayerNormGrad>(kOnednnBackend, "layer_normalization_backward", {DType::kF32},
                                    LayerNormGradHandler::Prepare);
  registry.AddKernel<LayerNorm>(kOnednnBackend, "layer_normalization", {DType::kF32},
                                LayerNormHandler::Prepare);
  registry.AddKernel<BatchNorm>(kOnednnBackend, "batch_normalization", {DType::kF32},
                                BatchNormHandler::Prepare);
}

}  // namespace oarlock::onednn::internal
