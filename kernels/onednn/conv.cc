#include "oarlock/framework/ops/conv.h"

#include "oarlock/kernels/onednn/handler.h"
#include "oarlock/kernels/onednn/register.h"

namespace oarlock::onednn::internal {
namespace {

class ConvHandler : Handler<dnnl::convolution_forward> {
 public:
  static Prepared Prepare(const Conv& op, PrepareContext& p) {
    const TensorType x = p.input(0).type();
    const TensorType& y = p.output(0);
    const Dims& w = p.input(1).dims;
    const Window window = WindowOf(op, x.dims, w);
    const Dims grouped =
        op.groups == 1 ? w : Concatenate({op.groups, w[0] / op.groups}, w.Slice(1, w.size()));
    Dims gaps = window.dilations;
    for (int64_t& gap : gaps) --gap;
    const bool has_bias = p.num_inputs() == 3;

    // The first direct kernel wins. A gemm convolution is the last resort.
    Description best;
    const auto attempt = [&](const dnnl::memory::desc& src, const dnnl::memory::desc& dst) {
      if (best && !IsGemm(*best)) return;
      const auto pd = Describe(
          kInference, dnnl::algorithm::convolution_direct, src, AnyDesc(x.dtype, grouped),
          has_bias ? PlainDesc(x.dtype, {w[0]}) : dnnl::memory::desc(), dst, ToDnnl(window.strides),
          ToDnnl(gaps), ToDnnl(window.pads_begin), ToDnnl(window.pads_end));
      if (pd && IsDense(pd->src_desc()) && IsDense(pd->dst_desc()) && (!best || !IsGemm(*pd))) {
        best = pd;
      }
    };
    const Block block = p.input(0).layout.block();
    if (block.axis == 1) {
      attempt(Desc({x, Layout::Blocked(x.dims, block.size)}),
              Desc({y, Layout::Blocked(y.dims, block.size)}));
    }
    attempt(Desc({x, Layout::ChannelsLast(x.dims)}), Desc({y, Layout::ChannelsLast(y.dims)}));
    attempt(AnyDesc(x.dtype, x.dims), AnyDesc(y.dtype, y.dims));
    if (!best) return Bind(p, best, {});

    std::vector<Argument> arguments = {
        In(0, DNNL_ARG_SRC, *LayoutOf(best->src_desc())),
        Packed(1, DNNL_ARG_WEIGHTS, Layout::RowMajor(w), PlainDesc(x.dtype, grouped)),
        Out(0, DNNL_ARG_DST, *LayoutOf(best->dst_desc()))};
    if (has_bias) arguments.push_back(In(2, DNNL_ARG_BIAS, Layout({1})));
    return Bind(p, best, arguments);
  }

 private:
  static bool IsGemm(const dnnl::primitive_desc_base& pd) {
    return std::string_view(pd.impl_info_str()).find("gemm:") != std::string_view::npos &&
           !std::string_view(pd.impl_info_str()).starts_with("br");
  }

  // No built-in kernel computes on padding, so none can be hurt by what lies there.
  static bool IsDense(const dnnl::memory::desc& desc) {
    return LayoutOf(desc) && desc.get_padded_dims() == desc.get_dims();
  }
};

}  // namespace

void RegisterConv(Registry& registry) {
  registry.AddKernel<Conv>(kOnednnBackend, "convolution", {DType::kF32}, ConvHandler::Prepare);
}

}  // namespace oarlock::onednn::internal
