// The patterns that make the ops of fused.h, for any backend that has kernels for them.
#ifndef OARLOCK_FRAMEWORK_PASSES_FUSION_H_
#define OARLOCK_FRAMEWORK_PASSES_FUSION_H_

#include <functional>
#include <string>
#include <string_view>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/ops/fused/fused.h"

namespace oarlock {

// A backend's limits: why it cannot run this Fused or Int8 op on these inputs, or "". A match that
// it refuses is tried with a shorter chain, and then with the next pattern.
using FusionLimits = std::function<std::string(const Op& fused, const Inputs&, const Options&)>;

// Adds <op>_int8_residual, <op>_int8 and <op>_float for conv, conv_transpose and matmul, wherever
// the backend already has a kernel for the op that the pattern makes.
void AddFusionPatterns(Registry& registry, std::string_view backend, const FusionLimits& limits);

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_PASSES_FUSION_H_
