#include "oarlock/kernels/native/register.h"

#include "oarlock/kernels/native/tuned/tuned.h"

namespace oarlock::internal::native {

void RegisterBackend(Registry& registry) {
  registry.AddBackend({.name = std::string(kNativeBackend), .priority = 0});
  RegisterActivations(registry);
  RegisterBatchNorm(registry);
  RegisterLayerNorm(registry);
  RegisterElementwiseGrads(registry);
  RegisterLoss(registry);
  RegisterConv(registry);
  RegisterConvTranspose(registry);
  RegisterFused(registry);
  RegisterChain(registry);
  RegisterCast(registry);
  RegisterIndexing(registry);
  RegisterLogic(registry);
  RegisterRandom(registry);
  RegisterRemap(registry);
  RegisterResize(registry);
  RegisterScans(registry);
  RegisterQuantize(registry);
  RegisterElementwise(registry);
  RegisterMatmul(registry);
  RegisterMovement(registry);
  RegisterPool(registry);
  RegisterReduce(registry);
  RegisterSoftmax(registry);

  // The more special ones first.
  RegisterDepthwise(registry);
  RegisterWinogradTransposed(registry);
  RegisterOverlapAdd(registry);
  RegisterWinograd(registry);
  RegisterWinogradLine(registry);
  RegisterDirect(registry);
  RegisterWeightsGrad(registry);
  RegisterAttention(registry);
}

}  // namespace oarlock::internal::native
