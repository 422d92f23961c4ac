// The oneDNN engine and streams that all oneDNN kernels share.

#ifndef OARLOCK_PLATFORM_ONEDNN_H_
#define OARLOCK_PLATFORM_ONEDNN_H_

#include <dnnl.hpp>

#include "oarlock/platform/function_ref.h"

namespace oarlock::onednn {

// Returns the process's CPU engine. The first call applies the ISA cap to oneDNN.
const dnnl::engine& Engine();

namespace internal {
// Returns whether oneDNN may use this instruction set, given the CPU and the ISA cap.
bool HasIsa(dnnl::cpu_isa isa);

// Calls `work`, in which oneDNN describes, creates or executes primitives for CurrentThreads().
// oneDNN's OpenMP build leaves results unwritten, or hangs, if it gets a smaller team than it has
// planned for. This makes sure that it does not, and leaves the host's OpenMP settings as they
// were.
void OnWholeTeam(FunctionRef<void()> work);
}  // namespace internal

// Returns the calling thread's stream on the engine. It runs primitives on the same threads as
// ParallelFor.
const dnnl::stream& Stream();

}  // namespace oarlock::onednn

#endif  // OARLOCK_PLATFORM_ONEDNN_H_
