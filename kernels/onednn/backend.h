// The oneDNN backend runs ops on oneDNN's primitives. Each handler declines, or restricts its data,
// wherever oneDNN is slow or wrong.

#ifndef OARLOCK_KERNELS_ONEDNN_BACKEND_H_
#define OARLOCK_KERNELS_ONEDNN_BACKEND_H_

#include "oarlock/framework/core/registry.h"
#include "oarlock/kernels/backend_names.h"

namespace oarlock::onednn::internal {

// Adds the backend, its handlers and its fusion patterns.
void RegisterBackend(Registry& registry);

// RegisterBackend calls these. Each adds the handlers of one source file.
void RegisterActivations(Registry& registry);
void RegisterNorms(Registry& registry);
void RegisterConv(Registry& registry);
void RegisterConvGrad(Registry& registry);
void RegisterElementwise(Registry& registry);
void RegisterMatmul(Registry& registry);
void RegisterMovement(Registry& registry);
void RegisterPool(Registry& registry);
void RegisterRecurrent(Registry& registry);
void RegisterResize(Registry& registry);
void RegisterSoftmax(Registry& registry);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_BACKEND_H_
