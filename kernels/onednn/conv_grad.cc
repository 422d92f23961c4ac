// The handlers for the gradients of a convolution's data and weights.

#include <optional>

#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/kernels/onednn/conv.h"

namespace oarlock::onednn::internal {
namespace {

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

// Describes a gradient of the convolution from x to y. It tries channels-last and then oneDNN's own
// choice of layouts. The first direct implementation wins, and a GEMM convolution is the last
// resort.
template <class Primitive>
auto DescribeBackward(const TensorType& x, const TensorDesc& weights, const TensorType& y,
                      const Window& w) {
  const auto any_weights = AnyDesc(weights.dtype, weights.dims);
  const auto attempt = [&](const dnnl::memory::desc& src, const dnnl::memory::desc& dst) {
    return PassWindow(w, [&](const auto&... window) {
      const auto forward = Handler<dnnl::convolution_forward>::Describe(
          dnnl::prop_kind::forward_training, kDirect, src, any_weights, dst, window...);
      auto pd = forward ? Handler<Primitive>::Describe(kDirect, src, any_weights, dst, window...,
                                                       *forward)
                        : std::nullopt;
      while (pd && OverrunsWithStrides(pd->impl_info_str(), w, x.dims[1]))
        Handler<Primitive>::SkipImplementation(pd);
      return pd;
    });
  };
  auto pd =
      attempt(Desc({x, Layout::ChannelsLast(x.dims)}), Desc({y, Layout::ChannelsLast(y.dims)}));
  if (pd && !IsGemm(*pd)) return pd;
  auto free = attempt(AnyDesc(x.dtype, x.dims), AnyDesc(y.dtype, y.dims));
  if (!free || (pd && IsGemm(*free))) return pd;
  constexpr bool kIsDataGrad = std::is_same_v<Primitive, dnnl::convolution_backward_data>;
  const bool dense =
      IsDense(free->query_md(kIsDataGrad ? dnnl::query::diff_src_md : dnnl::query::src_md)) &&
      IsDense(free->diff_dst_desc());
  return dense ? free : pd;
}

// The primitive writes the gradient in a format of its own, so a reorder follows to make it
// row-major.
struct WeightsGradHandler : Handler<dnnl::convolution_backward_weights> {
  static Prepared Prepare(const ConvWeightsGrad& op, PrepareContext& p) {
    const TensorType& w = p.output(0);
    const Window window = WindowOf(op.forward, p.input(0).dims, w.dims);
    if (IsHuge(window, /*transposed=*/false)) return Decline(kHugeWindow);
    // The terms of a gradient have both signs, so their sum drifts far less than others.
    // Convolutions with groups also have no other fast kernel. So the limit is much wider than
    // usual.
    const int64_t pixels = p.input(1).dims[0] * NumElements(window.output);
    if (pixels > 64 * kMaxSumLength) return Decline(DriftRefusal(pixels));
    const TensorDesc weights = WeightsAsSeen(w, op.forward.groups, /*transposed=*/false);
    const Description pd = DescribeBackward<dnnl::convolution_backward_weights>(
        p.input(0).type(), weights, p.input(1).type(), window);
    const auto unpack =
        pd ? Handler<dnnl::reorder>::Describe(pd->diff_weights_desc(), Engine(), Desc(weights))
           : std::nullopt;
    if (!unpack) return Bind(p, std::nullopt, {});
    return BindChain(p, {Call{*pd,
                              {In(0, DNNL_ARG_SRC, *LayoutOf(pd->src_desc())),
                               In(1, DNNL_ARG_DIFF_DST, *LayoutOf(pd->diff_dst_desc())),
                               Temporary(0, DNNL_ARG_DIFF_WEIGHTS)}},
                         Call{*unpack,
                              {Temporary(0, DNNL_ARG_FROM),
                               Reshaped(Out(0, DNNL_ARG_TO, Layout::RowMajor(w.dims)))}}})
        // oneDNN skips the padding, but an infinite gradient times those zeros must give a NaN. So
        // a result that is not finite is computed again by the next kernel.
        .KeepIf([](ExecutionContext& c) { return kFinite.Contains(RangeOf(c.output(0))); });
  }
};

}  // namespace

Prepared PrepareDataGrad(const ConvTranspose& op, PrepareContext& p) {
  using Primitive = dnnl::convolution_backward_data;
  const TensorType w = p.input(1).type();
  const TensorDesc weights = WeightsAsSeen(w, op.groups, /*transposed=*/false);
  const auto pd = DescribeBackward<Primitive>(p.output(0), weights, p.input(0).type(),
                                              WindowOf(op, p.input(0).dims, w.dims));
  if (!pd) return Handler<Primitive>::Bind(p, pd, {});
  return Handler<Primitive>::Bind(
             p, pd,
             {In(0, DNNL_ARG_DIFF_DST, *LayoutOf(pd->diff_dst_desc())),
              Packed(1, DNNL_ARG_WEIGHTS, Layout::RowMajor(w.dims), Desc(weights)),
              Out(0, DNNL_ARG_DIFF_SRC, *LayoutOf(pd->diff_src_desc()))})
      .OnlyFor(1, kFinite);
}

void RegisterConvGrad(Registry& registry) {
  registry.AddKernel<ConvWeightsGrad>(kOnednnBackend, "convolution_backward_weights", {DType::kF32},
                                      WeightsGradHandler::Prepare);
}

}  // namespace oarlock::onednn::internal
