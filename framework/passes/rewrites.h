// The patterns that hold for every backend.
#ifndef OARLOCK_FRAMEWORK_PASSES_REWRITES_H_
#define OARLOCK_FRAMEWORK_PASSES_REWRITES_H_

#include "oarlock/framework/core/registry.h"

namespace oarlock::internal {

// These rebuild gelu, swish and hard_swish from the pieces that exporters write.
void RegisterActivationPatterns(Registry& registry);

// These rebuild layer_norm, rms_norm and group_norm from their pieces.
void RegisterNormPatterns(Registry& registry);

// These fold batch norms, scales and pads into the op beside them.
void RegisterFoldPatterns(Registry& registry);
// This merges parallel convolutions and batch norms into one convolution.
void RegisterBranchPatterns(Registry& registry);
// These restate ops by way of views, so that they fuse or copy less.
void RegisterViewPatterns(Registry& registry);
// This makes a 3-D convolution a 2-D one.
void RegisterVolumePattern(Registry& registry);

// These keep quantized tensors and narrow weights narrow, and fuse post-ops into their products.
void RegisterQuantizedPatterns(Registry& registry);

// A backend with a fast kernel for PackedMatmul adds this, which makes that op of a float matmul by
// narrow weights.
void AddPackedWeightsPattern(Registry& registry, std::string_view backend, bool (*takes_halves)());

// This turns a quantize and its dequantize into one activation.
void RegisterRoundingPattern(Registry& registry);

inline void RegisterRewrites(Registry& registry) {
  RegisterActivationPatterns(registry);
  RegisterNormPatterns(registry);
  RegisterFoldPatterns(registry);
  RegisterBranchPatterns(registry);
  RegisterViewPatterns(registry);
  RegisterVolumePattern(registry);
  RegisterQuantizedPatterns(registry);
  RegisterRoundingPattern(registry);
}

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_REWRITES_H_
