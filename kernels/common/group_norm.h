// The kernel for group normalisation, which the reference and the tuned backends share.

#ifndef OARLOCK_KERNELS_COMMON_GROUP_NORM_H_
#define OARLOCK_KERNELS_COMMON_GROUP_NORM_H_

#include <optional>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/nn/group_norm.h"

namespace oarlock::internal::kernels {

// Builds the kernel for row-major or channels-last data. It applies the activation while the result
// is still in cache.
Prepared PrepareGroupNorm(const GroupNorm& op, const std::optional<Unary>& activation,
                          PrepareContext& p);

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_GROUP_NORM_H_
