// The handlers for convolution and transposed convolution: plain, with post-ops, and in int8.

#include "oarlock/framework/ops/nn/conv.h"

#include <optional>
#include <string_view>
#include <vector>

#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/conv.h"
#include "oarlock/kernels/onednn/epilogue.h"
#include "oarlock/kernels/onednn/post_ops.h"

namespace oarlock::onednn::internal {
namespace {

// Tries several layouts, and keeps the best primitive that oneDNN offers for them.
template <class Op, class Primitive, dnnl::algorithm kAlgorithm>
class ConvHandler : Handler<Primitive> {
  using Base = Handler<Primitive>;

 public:
  static Prepared Prepare(const Op& op, const Epilogue& epilogue, PrepareContext& p) {
    const TensorType x = p.input(kData).type();
    const TensorType& y = p.output(0);
    const Dims& w = p.input(kWeights).dims;
    if (IsHuge(WindowOf(op, x.dims, w), std::is_same_v<Op, ConvTranspose>))
      return Decline(kHugeWindow);
    // 3-D convolutions have no other fast kernel, so the limit is wider than for other sums.
    const int64_t depth = NumElements(w) / y.dims[1];
    if (IsFloat(x.dtype) && depth > 2 * kMaxSumLength) return Decline(DriftRefusal(depth));
    if (MayRoundToBf16(p, std::is_same_v<Op, Conv> ? w[1] : w[0] / op.groups)) {
      ConvHandler rounding(op, epilogue, p, /*bf16=*/true);
      rounding.Attempt(Layout::ChannelsLast(x.dims), Layout::ChannelsLast(y.dims));
      if (rounding.done()) return rounding.Finish();
    }
    ConvHandler handler(op, epilogue, p, /*bf16=*/false);
    // The layouts are tried in order: the input's blocked one, channels-last, and oneDNN's own
    // choice. The first with a direct implementation wins, and a GEMM convolution is the last
    // resort.
    const Block block = p.input(kData).layout.block();
    if (block.axis == 1)
      handler.Attempt(Layout::Blocked(x.dims, block.size), Layout::Blocked(y.dims, block.size));
    handler.Attempt(Layout::ChannelsLast(x.dims), Layout::ChannelsLast(y.dims));
    if (!handler.done()) {
      const auto free = handler.DescribeFor({}, AnyDesc(x.dtype, x.dims), AnyDesc(y.dtype, y.dims));
      if (free) handler.Attempt(*LayoutOf(free->src_desc()), *LayoutOf(free->dst_desc()));
    }
    if constexpr (std::is_same_v<Op, ConvTranspose>) {
      // oneDNN's deconvolution is a backward-data convolution followed by scalar code for the bias
      // and the post-ops, which IsReference rejects. With neither, that convolution can be used
      // directly.
      if (!handler.best_ && p.op().name() == Op::kName && p.num_inputs() == 2)
        return PrepareDataGrad(op, p);
    }
    return handler.Finish();
  }

 private:
  ConvHandler(const Op& op, const Epilogue& epilogue, const PrepareContext& p, bool bf16)
      : bf16_(bf16),
        epilogue_(epilogue),
        p_(p),
        window_(WindowOf(op, p.input(kData).dims, p.input(kWeights).dims)),
        weights_(
            WeightsAsSeen(p.input(kWeights).type(), op.groups, std::is_same_v<Op, ConvTranspose>)),
        grouped_(op.groups > 1),
        bias_(OperandsOf(epilogue.post_ops, p.num_inputs()).bias) {}

  // Returns the dtype in which the primitive receives an operand.
  DType Seen(DType operand) const { return bf16_ ? DType::kBF16 : operand; }
  bool done() const { return best_ && !IsGemm(*best_); }

  // Returns whether the named implementation accepts this problem but gets it wrong. DescribeFor
  // then moves on to the next one in oneDNN's list.
  bool IsFaulty(std::string_view name) const {
    const auto is = [&](std::string_view part) {
      return name.find(part) != std::string_view::npos;
    };
    const TensorDesc& x = p_.input(kData);
    const int64_t group_channels = weights_.dims[grouped_ ? 2 : 1];
    if (NeedsVnni(name, p_) || OverrunsWithStrides(name, window_, x.dims[1])) return true;
    // brgconv_strided is wrong for s8 data or a zero point, at any stride. It also reads past the
    // operands of binary post-ops, which reach this point only with an 8-bit result.
    const auto reads = [](const PostOp& post) { return BinaryOf(post.op) && !post.operand; };
    if (is("brgconv_strided") && (x.dtype == DType::kI8 || epilogue_.input.zero_point != 0 ||
                                  std::ranges::any_of(epilogue_.post_ops, reads)))
      return true;
    if (is("brg_conv_fwd")) return Is8Bit(x.dtype) && group_channels == 1;
    // The SSE4.1 depthwise code reads past the last channel.
    return is("jit_dw:sse41") && x.dims[1] % 8 != 0;
  }

  typename Base::Description DescribeFor(const dnnl::primitive_attr& attributes,
                                         const dnnl::memory::desc& src,
                                         const dnnl::memory::desc& dst) const {
    auto pd = PassWindow(window_, [&](const auto&... window) {
      return Base::DescribeWith(
          attributes, Base::kInference, kAlgorithm, src,
          AnyDesc(Seen(weights_.dtype), weights_.dims),
          bias_ ? PlainDesc(p_.input(*bias_).dtype, p_.input(*bias_).dims) : dnnl::memory::desc(),
          dst, window...);
    });
    while (pd && IsFaulty(pd->impl_info_str())) Base::SkipImplementation(pd);
    return pd && IsDense(pd->src_desc()) && IsDense(pd->dst_desc()) ? pd : std::nullopt;
  }

  // Describes the primitive for these layouts, and keeps it if it is the first or the first direct
  // one. A residual is tried as an in-place sum first, and then as a binary post-op.
  void Attempt(const Layout& src, const Layout& dst) {
    for (const bool accumulate : {true, false}) {
      if (done()) return;
      const PostOps post_ops(epilogue_, p_, {dst, p_.output(0).dims, 1, grouped_ ? 3 : 1},
                             accumulate);
      const TensorDesc& x = p_.input(kData);
      const auto pd = DescribeFor(post_ops.attributes(), Desc({{Seen(x.dtype), x.dims}, src}),
                                  Desc({p_.output(0), dst}));
      if (pd && (!best_ || !IsGemm(*pd))) {
        best_ = pd;
        post_ops_ = post_ops;
      }
      if (!post_ops.accumulates()) return;
    }
  }

  Prepared Finish() const {
    if (!best_) return Base::Bind(p_, best_, {});
    const TensorDesc x(p_.input(kData).type(), *LayoutOf(best_->src_desc()));
    std::vector<Argument> arguments = {
        bf16_ ? Packed(kData, DNNL_ARG_SRC, x.layout, Desc(x)) : In(kData, DNNL_ARG_SRC, x.layout),
        Packed(kWeights, DNNL_ARG_WEIGHTS, Layout::RowMajor(p_.input(kWeights).dims),
               Desc(weights_)),
        Out(0, DNNL_ARG_DST, *LayoutOf(best_->dst_desc()))};
    if (bias_) arguments.push_back(In(*bias_, DNNL_ARG_BIAS, Layout({1})));
    Prepared prepared = post_ops_->Bind(*best_, arguments);
    // oneDNN skips the padding. An infinite weight times those zeros must give a NaN, so only
    // finite weights are accepted.
    return IsFloat(weights_.dtype) ? prepared.OnlyFor(kWeights, kFinite) : prepared;
  }

  bool bf16_;
  const Epilogue& epilogue_;
  const PrepareContext& p_;
  Window window_;
  TensorDesc weights_;
  bool grouped_;
  std::optional<int> bias_;
  typename Base::Description best_;
  std::optional<PostOps> post_ops_;
};

}  // namespace

void RegisterConv(Registry& registry) {
  using enum dnnl::algorithm;
  RegisterWithPostOps(registry, "convolution",
                      ConvHandler<Conv, dnnl::convolution_forward, convolution_direct>::Prepare);
  RegisterWithPostOps(
      registry, "deconvolution",
      ConvHandler<ConvTranspose, dnnl::deconvolution_forward, deconvolution_direct>::Prepare);
}

}  // namespace oarlock::onednn::internal
