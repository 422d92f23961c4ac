// The handlers for activations and their gradients, on oneDNN's eltwise primitive.

#include "oarlock/framework/ops/math/activation_grad.h"
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"

namespace oarlock::onednn::internal {
namespace {

// Returns the backward algorithm for an activation that saves its output instead of its input.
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
    // From 20 on, the slope of softplus is 1 in f32 anyway.
    if (function.kind == UnaryKind::kSoftplus && (function.alpha != 1 || function.beta < 20))
      return Decline("oneDNN is given only the usual beta and threshold");
    // AlgorithmFor refuses log and softplus for their forward values, but oneDNN's gradients of
    // them are right.
    Algorithm algorithm = function.kind == UnaryKind::kLog ? Algorithm{dnnl::algorithm::eltwise_log}
                          : function.kind == UnaryKind::kSoftplus
                              ? Algorithm{.id = dnnl::algorithm::eltwise_soft_relu,
                                          .alpha = 1,
                                          .range = ValueRange::UpTo(80)}
                              : AlgorithmFor(function);
    const bool on_output = SavesOutput(function.kind);
    if (on_output) algorithm.id = OnOutput(function.kind);
    // The algorithm's range applies to x, and so not to a saved output. Some gradients take a
    // reciprocal, so tiny values are excluded too.
    ValueRange range = on_output ? kModerate : algorithm.range.value_or(kModerate);
    range.tiniest = 1 / kModerate.high;
    if (function.kind == UnaryKind::kElu) range.low = -80;
    const Layout layout = DenseLike(p.input(0));
    const auto flat = PlainDesc(DType::kF32, {NumElements(p.input(0).dims)});
    const auto forward = Handler<dnnl::eltwise_forward>::Describe(
        kTraining, algorithm.id, flat, flat, algorithm.alpha, algorithm.beta);
    return Bind(p,
                forward ? Describe(algorithm.id, flat, flat, flat, algorithm.alpha, algorithm.beta,
                                   *forward)
                        : std::nullopt,
                {In(0, on_output ? DNNL_ARG_DST : DNNL_ARG_SRC, layout),
                 In(1, DNNL_ARG_DIFF_DST, layout), Out(0, DNNL_ARG_DIFF_SRC, layout)})
        .OnlyFor(0, range)
        .OnlyFor(1, kModerate)
        .MayAlias(0, 1);
  }
};

}  // namespace

Prepared PrepareEltwise(const Unary& function, PrepareContext& p) {
  using Eltwise = Handler<dnnl::eltwise_forward>;
  const Algorithm algorithm = AlgorithmFor(function);
  if (!algorithm.refusal.empty()) return Decline(algorithm.refusal);
  // The tensor is described as one flat axis. oneDNN is slow on layouts with gaps or padding, and
  // gives wrong results for gaps above rank 5.
  const TensorDesc& x = p.input(0);
  const Layout layout = DenseLike(x);
  const auto flat = PlainDesc(x.dtype, {NumElements(x.dims)});
  const auto pd = Eltwise::Describe(dnnl::prop_kind::forward_inference, algorithm.id, flat, flat,
                                    algorithm.alpha, algorithm.beta);
  Prepared prepared =
      Eltwise::Bind(p, pd, {In(0, DNNL_ARG_SRC, layout), Out(0, DNNL_ARG_DST, layout)});
  if (algorithm.range) prepared.OnlyFor(0, *algorithm.range);
  return prepared.MayAlias(0, 0);
}

void RegisterActivations(Registry& registry) {
  ActivationOps::ForEach([&]<class T>() {
    // oneDNN implements none of the kinds from kErf on.
    if (T{}.Function().kind >= UnaryKind::kErf) return;
    // An op that oneDNN always declines in bf16 is better computed in f32 between two casts. Its
    // rounding takes only f32.
    const Unary function = T{}.Function();
    const bool runs = AlgorithmFor(function).refusal.empty() && function.kind != UnaryKind::kRound;
    registry.AddKernel<T>(
        kOnednnBackend, "eltwise", runs ? F32AndBf16() : std::vector{DType::kF32},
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
