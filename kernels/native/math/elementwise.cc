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
  BinaryOps::ForEach([&]<class T>() {
    registry.AddKernel<T>(kNativeBackend, "elementwise", NumberTypes::DTypes(),
                          [](const T&, PrepareContext& p) { return PrepareBinary(T::kKind, p); });
  });
}

}  // namespace oarlock::internal::kernels::native
