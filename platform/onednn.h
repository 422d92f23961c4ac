#ifndef OARLOCK_PLATFORM_ONEDNN_H_
#define OARLOCK_PLATFORM_ONEDNN_H_

#include <dnnl.hpp>

namespace oarlock::onednn {

// The CPU engine of the process, under its ISA cap.
const dnnl::engine& Engine();

namespace internal {
// Whether oneDNN may use this instruction set, on this CPU and under the cap.
bool HasIsa(dnnl::cpu_isa isa);
}  // namespace internal

// The calling thread's stream on that engine. It runs primitives on the threads of ParallelFor.
const dnnl::stream& Stream();

}  // namespace oarlock::onednn

#endif  // OARLOCK_PLATFORM_ONEDNN_H_
