#include <optional>
#include <utility>

#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/kernels/onednn/conv.h"

namespace oarlock::onednn::internal {
namespace {

constexpr auto kDirect = dnnl::algorithm::convolution_direct;

// Describes a gradient of the convolution of x, giving y. The first direct kernel wins, and a gemm
// convolution is the last resort.
template <class Primitive>
auto DescribeBack(const TensorType& x, const TensorDesc& weights, const TensorType& y,
                  const Window& w) {
  const auto any_weights = AnyDesc(weights.dtype, weights.dims);
  const auto attempt = [&](const dnnl::memory::desc& src, const dnnl::memory::desc& dst) {
    return PassWindow(w, [&](const auto&... window) {
      const auto forward = Helper<dnnl::convolution_forward>::Describe(
          dnnl::prop_kind::forward_training, kDirect, src, any_weights, dst, window...);
      auto pd =
          forward ? Helper<Primitive>::Describe(kDirect, src, any_weights, dst, window..., *forward)
                  : std::nullopt;
      while (pd && OverrunsWithStrides(pd->impl_info_str(), w, x.dims[1])) {
        if (!pd->next_impl() || IsReference(pd->impl_info_str())) pd.reset();
      }
      return pd;
    });
  };
  auto pd =
      attempt(Desc({x, Layout::ChannelsLast(x.dims)}), Desc({y, Layout::ChannelsLast(y.dims)}));
  if (pd && !IsGemm(*pd)) return pd;
  auto free = attempt(AnyDesc(x.dtype, x.dims), AnyDesc(y.dtype, y.dims));
  if (!free || (pd && IsGemm(*free))) return pd;
  constexpr bool kData = std::is_same_v<Primitive, dnnl::convolution_backward_data>;
  const bool dense =
      IsDense(free->query_md(kData ? dnnl::query::diff_src_md : dnnl::query::src_md)) &&
      IsDense(free->diff_dst_desc());
  return dense ? free : pd;
}

struct DataGradHandler : Handler<dnnl::convolution_backward_data> {
  static Prepared Prepare(const ConvTranspose& op, PrepareContext& p) {
    const TensorType w = p.input(1).type();
    const TensorDesc weights = WeightsAsSeen(w, op.groups, /*transposed=*/false);
    const Description pd = DescribeBack<dnnl::convolution_backward_data>(
        p.output(0), weights, p.input(0).type(), WindowOf(op, p.input(0).dims, w.dims));
    if (!pd) return Bind(p, pd, {});
    return Bind(p, pd,
                {In(0, DNNL_ARG_DIFF_DST, *LayoutOf(pd->diff_dst_desc())),
                 Packed(1, DNNL_ARG_WEIGHTS, Layout::RowMajor(w.dims), Desc(weights)),
                 Out(0, DNNL_ARG_DIFF_SRC, *LayoutOf(pd->diff_src_desc()))})
        .OnlyFor(1, kFinite);
  }
};

// The primitive writes in a format of its own, from which a reorder makes the result.
struct WeightsGradHandler : Handler<dnnl::convolution_backward_weights> {
  static Prepared Prepare(const ConvWeightsGrad& op, PrepareContext& p) {
    const TensorType& w = p.output(0);
    const Window window = WindowOf(op.forward, p.input(0).dims, w.dims);
    if (IsHuge(window, /*transposed=*/false)) return Decline(kHugeWindow);
    // Gradients have both signs, and so drift far less than other sums. Groups have no other fast
    // kernel either.
    const int64_t pixels = p.input(1).dims[0] * NumElements(window.output);
    if (pixels > 64 * kLongestSum) return Decline(Drifts(pixels));
    const TensorDesc weights = WeightsAsSeen(w, op.forward.groups, /*transposed=*/false);
    const Description pd = DescribeBack<dnnl::convolution_backward_weights>(
        p.input(0).type(), weights, p.input(1).type(), window);
    const auto unpack =
        pd ? Helper<dnnl::reorder>::Describe(pd->diff_weights_desc(), Engine(), Desc(weights))
           : std::nullopt;
    if (!unpack) return Bind(p, std::nullopt, {});
    return internal::Bind(
               p,
               {Call{*pd,
                     {In(0, DNNL_ARG_SRC, *LayoutOf(pd->src_desc())),
                      In(1, DNNL_ARG_DIFF_DST, *LayoutOf(pd->diff_dst_desc())),
                      Temporary(0, DNNL_ARG_DIFF_WEIGHTS)}},
                Call{*unpack,
                     {Temporary(0, DNNL_ARG_FROM), Out(0, DNNL_ARG_TO, Layout::RowMajor(w.dims))}}})
        // oneDNN skips the padding, whose zeros times an infinite gradient make a NaN.
        .KeepIf([](ExecutionContext& c) { return kFinite.Contains(RangeOf(c.output(0))); });
  }
};

}  // namespace

Prepared PrepareDataGrad(const ConvTranspose& op, PrepareContext& p) {
  return DataGradHandler::Prepare(op, p);
}

void RegisterConvGrad(Registry& registry) {
  registry.AddKernel<ConvWeightsGrad>(kOnednnBackend, "convolution_backward_weights", {DType::kF32},
                                      WeightsGradHandler::Prepare);
}

}  // namespace oarlock::onednn::internal
