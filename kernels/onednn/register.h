#ifndef OARLOCK_KERNELS_ONEDNN_REGISTER_H_
#define OARLOCK_KERNELS_ONEDNN_REGISTER_H_

#include "oarlock/framework/core/registry.h"

namespace oarlock::internal {

void RegisterOnednnBackend(Registry& registry);

}  // namespace oarlock::internal

namespace oarlock::onednn::internal {

void RegisterActivations(Registry& registry);
void RegisterNorms(Registry& registry);
void RegisterConv(Registry& registry);
void RegisterConvGrad(Registry& registry);
void RegisterElementwise(Registry& registry);
void RegisterMatmul(Registry& registry);
void RegisterMovement(Registry& registry);
void RegisterPool(Registry& registry);
void RegisterSoftmax(Registry& registry);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_REGISTER_H_
