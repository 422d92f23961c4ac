// The patterns that fuse post-ops into a convolution or a matmul. Any backend that has kernels for
// the ops of ops/fused/fused.h can add them.
#ifndef OARLOCK_FRAMEWORK_PASSES_FUSION_H_
#define OARLOCK_FRAMEWORK_PASSES_FUSION_H_

#include <functional>
#include <string>
#include <string_view>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/ops/fused/fused.h"

namespace oarlock {

// Says why a backend cannot run this Fused or Int8 op on these inputs, or gives "" if it can. A
// match that it refuses is tried with a shorter chain, and then with the next pattern.
using FusionLimits = std::function<std::string(const Op& fused, const Inputs&, const Options&)>;

// Adds <op>_int8_residual, <op>_int8 and <op>_float for conv, conv_transpose and matmul, wherever
// the backend already has a kernel for the op that the pattern makes.
void AddFusionPatterns(Registry& registry, std::string_view backend, const FusionLimits& limits);

namespace internal {
// Adds the int8 patterns that make Integer ops, whose weights may be unsigned and have zero points.
// They take what those above leave.
void AddIntegerPatterns(Registry& registry, std::string_view backend, const FusionLimits& limits);
}  // namespace internal

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_PASSES_FUSION_H_
