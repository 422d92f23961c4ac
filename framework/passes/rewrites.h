// The patterns that hold for every backend.
#ifndef OARLOCK_FRAMEWORK_PASSES_REWRITES_H_
#define OARLOCK_FRAMEWORK_PASSES_REWRITES_H_

#include "oarlock/framework/core/registry.h"

namespace oarlock::internal {

// gelu, swish and hard_swish, from the pieces that exporters write.
void RegisterActivationPatterns(Registry& registry);

// The same for layer_norm.
void RegisterNormPatterns(Registry& registry);

// Batch norm, scales, pads and quantisation, into the op beside them.
void RegisterFoldPatterns(Registry& registry);

// A quantize and its dequantize, as one activation.
void RegisterRoundingPattern(Registry& registry);

inline void RegisterRewrites(Registry& registry) {
  RegisterActivationPatterns(registry);
  RegisterNormPatterns(registry);
  RegisterFoldPatterns(registry);
  RegisterRoundingPattern(registry);
}

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_REWRITES_H_
