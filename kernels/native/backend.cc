// Registers the native backend.

#include "oarlock/kernels/native/backend.h"

namespace oarlock::internal::kernels::native {

void RegisterBackend(Registry& registry) {
  registry.AddBackend(
      {.name = std::string(kNativeBackend), .priority = 0, .role = Backend::Role::kReference});
  RegisterActivations(registry);
  RegisterBatchNorm(registry);
  RegisterAdaptivePool(registry);
  RegisterChannels(registry);
  RegisterGroupNorm(registry);
  RegisterLists(registry);
  RegisterLayerNorm(registry);
  RegisterElementwiseGrads(registry);
  RegisterLoss(registry);
  RegisterConv(registry);
  RegisterConvTranspose(registry);
  RegisterCast(registry);
  RegisterIndexing(registry);
  RegisterLogic(registry);
  RegisterRandom(registry);
  RegisterRemap(registry);
  RegisterResize(registry);
  RegisterCumulative(registry);
  RegisterQuantize(registry);
  RegisterQuantizedProducts(registry);
  RegisterElementwise(registry);
  RegisterMatmul(registry);
  RegisterMovement(registry);
  RegisterPool(registry);
  RegisterRecurrent(registry);
  RegisterReduce(registry);
  RegisterSoftmax(registry);
  RegisterGridSample(registry);
  RegisterRoiPool(registry);
  RegisterSuppression(registry);
  RegisterCol2Im(registry);
  RegisterFilters(registry);
  RegisterLinearAttention(registry);
  RegisterLinearAlgebra(registry);
  RegisterFourier(registry);
  RegisterCounting(registry);
  RegisterPacking(registry);
  RegisterFused(registry);  // This comes last, because its patterns name the other ops.
}

}  // namespace oarlock::internal::kernels::native
