#include "oarlock/kernels/native/register.h"

namespace oarlock::internal::native {

void RegisterBackend(Registry& registry) {
  registry.AddBackend({.name = std::string(kNativeBackend), .priority = 0});
  RegisterActivations(registry);
  RegisterBatchNorm(registry);
  RegisterConv(registry);
  RegisterConvTranspose(registry);
  RegisterFused(registry);
  RegisterPad(registry);
  RegisterQuantize(registry);
  RegisterElementwise(registry);
  RegisterMatmul(registry);
  RegisterMovement(registry);
  RegisterPool(registry);
  RegisterReduce(registry);
  RegisterSoftmax(registry);
}

}  // namespace oarlock::internal::native
