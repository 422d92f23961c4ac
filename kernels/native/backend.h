#ifndef OARLOCK_KERNELS_NATIVE_BACKEND_H_
#define OARLOCK_KERNELS_NATIVE_BACKEND_H_

#include "oarlock/framework/core/registry.h"
#include "oarlock/kernels/backend_names.h"

namespace oarlock::internal::kernels::native {

// The backend, and each family below.
void RegisterBackend(Registry& registry);

void RegisterActivations(Registry& registry);
void RegisterBatchNorm(Registry& registry);
void RegisterLayerNorm(Registry& registry);
void RegisterElementwiseGrads(Registry& registry);
void RegisterLoss(Registry& registry);
void RegisterConv(Registry& registry);
void RegisterConvTranspose(Registry& registry);
void RegisterFused(Registry& registry);
void RegisterCast(Registry& registry);
void RegisterIndexing(Registry& registry);
void RegisterLogic(Registry& registry);
void RegisterRandom(Registry& registry);
void RegisterRemap(Registry& registry);
void RegisterResize(Registry& registry);
void RegisterCumulative(Registry& registry);
void RegisterQuantize(Registry& registry);
void RegisterElementwise(Registry& registry);
void RegisterMatmul(Registry& registry);
void RegisterMovement(Registry& registry);
void RegisterPool(Registry& registry);
void RegisterReduce(Registry& registry);
void RegisterSoftmax(Registry& registry);

}  // namespace oarlock::internal::kernels::native

#endif  // OARLOCK_KERNELS_NATIVE_BACKEND_H_
