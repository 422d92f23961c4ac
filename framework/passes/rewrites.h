// The patterns that hold for every backend.
#ifndef OARLOCK_FRAMEWORK_PASSES_REWRITES_H_
#define OARLOCK_FRAMEWORK_PASSES_REWRITES_H_

#include "oarlock/framework/core/registry.h"

namespace oarlock::internal {

// These rebuild gelu, swish and hard_swish from the pieces that exporters write.
void RegisterActivationPatterns(Registry& registry);

// These rebuild layer_norm and rms_norm from their pieces.
void RegisterNormPatterns(Registry& registry);

// These fold batch norms, scales, pads and quantisation into the op beside them.
void RegisterFoldPatterns(Registry& registry);

// This turns a quantize and its dequantize into one activation.
void RegisterRoundingPattern(Registry& registry);

inline void RegisterRewrites(Registry& registry) {
  RegisterActivationPatterns(registry);
  RegisterNormPatterns(registry);
  RegisterFoldPatterns(registry);
  RegisterRoundingPattern(registry);
}

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_REWRITES_H_
