#include "oarlock/framework/ops/batch_norm.h"
#include "oarlock/framework/ops/layer_norm.h"
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/handler.h"
#include "oarlock/kernels/onednn/register.h"

namespace oarlock::onednn::internal {
namespace {

struct BatchNormHandler : Handler<dnnl::batch_normalization_forward> {
  static Prepared Prepare(const BatchNorm& op, PrepareContext& p) {
    using Flags = dnnl::normalization_flags;
    const auto describe = [&](const dnnl::memory::desc& md) {
      return Describe(kInference, md, md, static_cast<float>(op.epsilon),
                      Flags::use_global_stats | Flags::use_scale | Flags::use_shift);
    };
    const TensorDesc& x = p.input(0);
    Layout layout = DenseLike(x);
    Description pd = layout.blocked() ? describe(Desc({x.type(), layout})) : std::nullopt;
    if (!pd) {
      // Any rank and axis order is an image of one column, with its channels first or last.
      layout = SplittableLike(x, 1);
      const AxisSplit s = SplitAround({x.dims, layout}, 1);
      const Dims last = {1, s.length, s.outer, 1};
      pd = describe(s.inner == 1 ? Desc({{x.dtype, last}, Layout::ChannelsLast(last)})
                                 : PlainDesc(x.dtype, {s.outer, s.length, s.inner, 1}));
    }
    const Layout vector({1});
    return Bind(p, pd,
                {In(0, DNNL_ARG_SRC, layout), In(1, DNNL_ARG_SCALE, vector),
                 In(2, DNNL_ARG_SHIFT, vector), In(3, DNNL_ARG_MEAN, vector),
                 In(4, DNNL_ARG_VARIANCE, vector), Out(0, DNNL_ARG_DST, layout)})
        .MayAlias(0, 0);
  }
};

struct LayerNormHandler : Handler<dnnl::layer_normalization_forward> {
  static Prepared Prepare(const LayerNorm& op, PrepareContext& p) {
    using Flags = dnnl::normalization_flags;
    const TensorDesc& x = p.input(0);
    const Layout layout = SplittableLike(x, x.rank() - 1);
    const AxisSplit s = SplitAround({x.dims, layout}, x.rank() - 1);
    if (s.inner > 1) return Decline("oneDNN runs an axis that is not innermost as reference code");
    if (s.length > kLongestSum)
      return Decline("oneDNN's f32 sum would drift over ", s.length, " elements");
    const auto md = PlainDesc(x.dtype, {s.outer, s.length});
    const auto pd = Describe(kInference, md, md, static_cast<float>(op.epsilon),
                             Flags::use_scale | Flags::use_shift);
    const Layout vector({1});
    return Bind(p, pd,
                {In(0, DNNL_ARG_SRC, layout), In(1, DNNL_ARG_SCALE, vector),
                 In(2, DNNL_ARG_SHIFT, vector), Out(0, DNNL_ARG_DST, layout)})
        .MayAlias(0, 0);
  }
};

}  // namespace

void RegisterNorms(Registry& registry) {
  registry.AddKernel<LayerNorm>(kOnednnBackend, "layer_normalization", {DType::kF32},
                                LayerNormHandler::Prepare);
  registry.AddKernel<BatchNorm>(kOnednnBackend, "batch_normalization", {DType::kF32},
                                BatchNormHandler::Prepare);
}

}  // namespace oarlock::onednn::internal
