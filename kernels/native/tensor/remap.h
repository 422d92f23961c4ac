#ifndef OARLOCK_KERNELS_NATIVE_TENSOR_REMAP_H_
#define OARLOCK_KERNELS_NATIVE_TENSOR_REMAP_H_

#include <vector>

#include "oarlock/framework/core/kernel.h"

namespace oarlock::internal::kernels::native {

// For each index of an output axis, the index that it reads, or -1 for the fill value. Empty for an
// axis that stays as it is.
using AxisMap = std::vector<int64_t>;

// A kernel that copies input 0 through a map for each axis, in any dtype, and keeps its axis order.
Prepared PrepareRemap(PrepareContext& p, std::vector<AxisMap> maps, double fill = 0);

}  // namespace oarlock::internal::kernels::native

#endif  // OARLOCK_KERNELS_NATIVE_TENSOR_REMAP_H_
