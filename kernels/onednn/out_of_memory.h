// Keeps oneDNN from running out of memory, which it does not survive. It may crash, and its code
// generator keeps the error in a thread-local variable that nothing clears, so that the thread can
// never create a primitive again.

#ifndef OARLOCK_KERNELS_ONEDNN_OUT_OF_MEMORY_H_
#define OARLOCK_KERNELS_ONEDNN_OUT_OF_MEMORY_H_

#include <dnnl.hpp>

namespace oarlock::onednn::internal {

// Throws kOutOfMemory unless the process could map the memory that making a primitive may take.
void RequireHeadroom();

// Creates the primitive. If that fails, this thread may be stuck with an old error, so it tries
// again on a new thread.
dnnl::primitive CreatePrimitive(const dnnl::primitive_desc_base& pd);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_OUT_OF_MEMORY_H_
