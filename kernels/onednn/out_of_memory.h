// oneDNN does not survive a failed allocation. It may crash, and its code generator keeps the error
// in a thread-local variable that nothing clears, so that the thread can never make a primitive
// again.

#ifndef OARLOCK_KERNELS_ONEDNN_OUT_OF_MEMORY_H_
#define OARLOCK_KERNELS_ONEDNN_OUT_OF_MEMORY_H_

#include <dnnl.hpp>

namespace oarlock::onednn::internal {

// Throws kOutOfMemory unless the process could map the memory that making a primitive may take.
void RequireHeadroom();

// Makes the primitive, on another thread if this one is stuck with an old error.
dnnl::primitive CreatePrimitive(const dnnl::primitive_desc_base& pd);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_OUT_OF_MEMORY_H_
