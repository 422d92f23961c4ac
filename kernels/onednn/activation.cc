#include <algorithm>
#include <array>
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/limits.h"
#include "oarlock/kernels/onednn/register.h"

namespace oarlock::onednn::internal {
namespace {

struct EltwiseHandler : Handler<dnnl::eltwise_forward> {
  static Prepared Prepare(const Unary& function, PrepareContext& p) {
    const Algorithm algorithm = AlgorithmFor(function, p.options());
    if (!algorithm.refusal.empty()) return Decline(algorithm.refusal);
    using enum UnaryKind;
    const std::array exponential = {kExp, kSigmoid, kSwish, kMish};
    if (IsLarge(p) && std::ranges::count(exponential, function.kind) > 0)
      return Decline(kNativeIsFaster);
    // As one axis: oneDNN is slow with gaps or padding, and wrong with gaps above rank 5.
    const TensorDesc& x = p.input(0);
    const Layout layout = DenseLike(x);
    const auto flat = PlainDesc(x.dtype, {NumElements(x.dims)});
    const auto pd = Describe(kInference, algorithm.id, flat, flat, algorithm.alpha, algorithm.beta);
    return Bind(p, pd, {In(0, DNNL_ARG_SRC, layout), Out(0, DNNL_ARG_DST, layout)}).MayAlias(0, 0);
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
}

}  // namespace oarlock::onednn::internal
