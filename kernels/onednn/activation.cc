

#include "oarlock/framework/ops/math/activation_grad.h"
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"

namespace oarlock::onednn::internal {
namespace {

struct EltwiseHandler : Handler<dnnl::eltwise_forward> {
  static Prepared Prepare(const Unary& function, PrepareContext& p) {
    const Algorithm algorithm = AlgorithmFor(function);
    if (!algorithm.refusal.empty()) return Decline(algorithm.refusal);
    // As one axis: oneDNN is slow with gaps or padding, and wrong with gaps above rank 5.
    const TensorDesc& x = p.input(0);
    const Layout layout = DenseLike(x);
    const auto flat = PlainDesc(x.dtype, {NumElements(x.dims)});
    const auto pd = Describe(kInference, algorithm.id, flat, flat, algorithm.alpha, algorithm.beta);
    Prepared prepared = Bind(p, pd, {In(0, DNNL_ARG_SRC, layout), Out(0, DNNL_ARG_DST, layout)});
    if (algorithm.range) prepared.OnlyFor(0, *algorithm.range);
    return prepared.MayAlias(0, 0);
  }
};

// The algorithms that read the forward output.
dnnl::algorithm OnOutput(UnaryKind kind) {
  using enum UnaryKind;
  using enum dnnl::algorithm;
  return kind == kSigmoid ? eltwise_logistic_use_dst_for_bwd
         : kind == kTanh  ? eltwise_tanh_use_dst_for_bwd
         : kind == kExp   ? eltwise_exp_use_dst_for_bwd
                          : eltwise_sqrt_use_dst_for_bwd;
}

struct EltwiseGradHandler : Handler<dnnl::eltwise_backward> {
  static Prepared Prepare(const Unary& function, PrepareContext& p) {
    if (function.kind == UnaryKind::kMish || function.kind == UnaryKind::kGeluTanh)
      return Decline("oneDNN's gradient overflows on large values");
    if (function.kind == UnaryKind::kRelu || function.kind == UnaryKind::kClip)
      return Decline("oneDNN multiplies by a mask, which gives NaN behind a square root");
    // The gradients of these two are right, though their values are not.
    Algorithm algorithm = function.kind == UnaryKind::kLog ? Algorithm{dnnl::algorithm::eltwise_log}
                          : function.kind == UnaryKind::kSoftplus
                              ? Algorithm{.id = dnnl::algorithm::eltwise_soft_relu,
                                          .alpha = 1,
                                          .range = ValueRange::UpTo(80)}
                              : AlgorithmFor(function);
    const bool on_output = SavesOutput(function.kind);
    if (on_output) algorithm.id = OnOutput(function.kind);
    // The range is that of x. Some gradients take a reciprocal, so tiny values are out too.
    ValueRange range = on_output ? kModest : algorithm.range.value_or(kModest);
    range.tiniest = 1 / kModest.high;
    if (function.kind == UnaryKind::kElu) range.low = -80;
    const Layout layout = DenseLike(p.input(0));
    const auto flat = PlainDesc(DType::kF32, {NumElements(p.input(0).dims)});
    const auto forward = Helper<dnnl::eltwise_forward>::Describe(
        kTraining, algorithm.id, flat, flat, algorithm.alpha, algorithm.beta);
    return Bind(p,
                forward ? Describe(algorithm.id, flat, flat, flat, algorithm.alpha, algorithm.beta,
                                   *forward)
                        : std::nullopt,
                {In(0, on_output ? DNNL_ARG_DST : DNNL_ARG_SRC, layout),
                 In(1, DNNL_ARG_DIFF_DST, layout), Out(0, DNNL_ARG_DIFF_SRC, layout)})
        .OnlyFor(0, range)
        .OnlyFor(1, kModest)
        .MayAlias(0, 1);
  }
};

}  // namespace

Prepared PrepareEltwise(const Unary& function, PrepareContext& p) {
  return EltwiseHandler::Prepare(function, p);
}

void RegisterActivations(Registry& registry) {
  ActivationOps::ForEach([&]<class T>() {
    if (T{}.Function().kind >= UnaryKind::kErf) return;  // oneDNN has none of these.
    registry.AddKernel<T>(
        kOnednnBackend, "eltwise", {DType::kF32},
        [](const T& op, PrepareContext& p) { return PrepareEltwise(op.Function(), p); });
  });
  ActivationGradOps::ForEach([&]<class T>() {
    if (T{}.forward.Function().kind >= UnaryKind::kErf) return;
    registry.AddKernel<T>(kOnednnBackend, "eltwise_backward", {DType::kF32},
                          [](const T& op, PrepareContext& p) {
                            return EltwiseGradHandler::Prepare(op.forward.Function(), p);
                          });
  });
}

}  // namespace oarlock::onednn::internal
