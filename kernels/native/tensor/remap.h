// Declares the remap kernel, which copies a tensor through a table of indices for each axis.

#ifndef OARLOCK_KERNELS_NATIVE_TENSOR_REMAP_H_
#define OARLOCK_KERNELS_NATIVE_TENSOR_REMAP_H_

#include <vector>

#include "oarlock/framework/core/kernel.h"

namespace oarlock::internal::kernels::native {

// Holds, for each index along an output axis, the input index that it reads, or -1 for the fill
// value. It is empty for an axis that stays as it is.
using AxisMap = std::vector<int64_t>;

// Builds a kernel that copies input 0 through one map for each axis. It takes any dtype, and keeps
// the input's axis order.
Prepared PrepareRemap(PrepareContext& p, std::vector<AxisMap> maps, double fill = 0);

}  // namespace oarlock::internal::kernels::native

#endif  // OARLOCK_KERNELS_NATIVE_TENSOR_REMAP_H_
