// Choosing a kernel. Eager calls and programs both come through here.

#ifndef OARLOCK_FRAMEWORK_CORE_RESOLVER_H_
#define OARLOCK_FRAMEWORK_CORE_RESOLVER_H_

#include <string>
#include <string_view>
#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/core/registry.h"

namespace oarlock {

// A candidate that was passed over.
struct Refusal {
  std::string backend;
  std::string kernel;
  std::string reason;
};

namespace internal {

struct Resolution {
  const Kernel* kernel = nullptr;  // Null if every candidate declined.
  Contract contract;
  std::vector<Refusal> refusals;
};

// Asks the op's candidates in order, and takes the first that accepts.
Resolution Resolve(const Registry& registry, const Options& options, const Problem& problem);

// Whether any kernel of the op takes the dtype.
bool HasKernel(const Registry& registry, std::string_view op, DType dtype);

// Whether the kernel is asked before its backend is.
bool IsTuned(const Registry& registry, const Kernel& kernel);

// Why `backend` may not fuse this op: the options rule it out, or a backend of a higher priority
// has a kernel for it. Else "".
std::string Disowned(const Registry& registry, const Options& options, const Backend& backend,
                     std::string_view op, DType dtype);

// Checks the options, fixes the ISA cap, and fills in the number of threads.
Options SettleOptions(const Registry& registry, Options options);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_CORE_RESOLVER_H_
