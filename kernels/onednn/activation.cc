

#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/limits.h"
#include "oarlock/kernels/onednn/register.h"
#include "oarlock/platform/onednn.h"

namespace oarlock::onednn::internal {
namespace {

// Before AVX-512, oneDNN's tanh gathers from a table, and takes three times as long as ours.
bool IsFaster(UnaryKind kind) {
  using enum UnaryKind;
  if (kind == kTanh || kind == kGeluTanh) return HasIsa(dnnl::cpu_isa::avx512_core);
  return kind == kElu || kind == kGeluErf;
}

struct EltwiseHandler : Handler<dnnl::eltwise_forward> {
  static Prepared Prepare(const Unary& function, PrepareContext& p) {
    const Algorithm algorithm = AlgorithmFor(function, p.options());
    if (!algorithm.refusal.empty()) return Decline(algorithm.refusal);
    if (IsLarge(p) && !IsFaster(function.kind)) return Decline(kNativeIsFaster);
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
