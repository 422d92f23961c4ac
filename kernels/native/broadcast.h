#ifndef OARLOCK_KERNELS_NATIVE_BROADCAST_H_
#define OARLOCK_KERNELS_NATIVE_BROADCAST_H_

#include "oarlock/framework/core/kernel.h"
#include "oarlock/kernels/native/simd.h"

namespace oarlock::internal::native {

// A kernel that runs `loop` over two inputs that broadcast, in the layout of the larger. `cost` is
// that of one element, as GrainFor takes it.
Prepared PrepareBroadcast(const PrepareContext& p, BinaryLoop loop, int64_t cost);

}  // namespace oarlock::internal::native

#endif  // OARLOCK_KERNELS_NATIVE_BROADCAST_H_
