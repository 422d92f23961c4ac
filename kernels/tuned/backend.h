// The tuned backend holds kernels that are faster than a general library on some problems. They are
// asked first, and each declines where it would not win. docs/kernels.md has their cost rules.

#ifndef OARLOCK_KERNELS_TUNED_BACKEND_H_
#define OARLOCK_KERNELS_TUNED_BACKEND_H_

#include "oarlock/framework/core/registry.h"
#include "oarlock/kernels/backend_names.h"

namespace oarlock::internal::kernels::tuned {

// Adds the backend with its ops, kernels and patterns. The reference backend must have been added
// first, because RegisterLargeTensors reuses its kernels.
void RegisterBackend(Registry& registry);

// RegisterBackend calls these. Each adds the kernels or patterns of one source file.
void RegisterAttention(Registry& registry);
void RegisterAttentionPatterns(Registry& registry);
void RegisterCells(Registry& registry);
void RegisterChain(Registry& registry);
void RegisterDepthwise(Registry& registry);
void RegisterDirect(Registry& registry);
void RegisterGroupNorm(Registry& registry);
void RegisterGrouped(Registry& registry);
void RegisterNarrowGroups(Registry& registry);
void RegisterInteger(Registry& registry);
void RegisterIntegerDepthwise(Registry& registry);
void RegisterIntegerWinograd(Registry& registry);
void RegisterLargeTensors(Registry& registry);
void RegisterOverlapAdd(Registry& registry);
void RegisterPackedMatmul(Registry& registry);
void RegisterPatterns(Registry& registry);
void RegisterQuantizedMean(Registry& registry);
void RegisterRequantize(Registry& registry);
void RegisterRotary(Registry& registry);
void RegisterWeightsGrad(Registry& registry);
void RegisterWinograd(Registry& registry);
void RegisterWinogradLine(Registry& registry);
void RegisterWinogradTransposed(Registry& registry);

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_BACKEND_H_
