// The kernel for binary arithmetic with broadcasting. Its loops are in kernels/common.

#include "oarlock/framework/ops/math/elementwise.h"

#include "oarlock/kernels/common/broadcast.h"
#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/native/backend.h"

namespace oarlock::internal::kernels::native {
namespace {

Prepared PrepareBinary(BinaryKind kind, PrepareContext& p) {
  const DType dtype = p.input(0).dtype;
  const bool pow = kind == BinaryKind::kPow;
  return PrepareBroadcast(p, BinaryFor(kind, dtype), pow ? 16 : 1)
      .Implementation(IsFloat(dtype) && !pow ? SimdName() : "");
}

}  // namespace

void RegisterElementwise(Registry& registry) {
  AddKernels<BinaryOps>(
      registry, "elementwise", NumberTypes::DTypes(),
      [](const auto& op, PrepareContext& p) { return PrepareBinary(op.kKind, p); });
}

}  // namespace oarlock::internal::kernels::native
