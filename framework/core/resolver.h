// The resolver chooses the kernel for one op. Every call comes through here when it is compiled.

#ifndef OARLOCK_FRAMEWORK_CORE_RESOLVER_H_
#define OARLOCK_FRAMEWORK_CORE_RESOLVER_H_

#include <span>
#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"

namespace oarlock {

// A candidate that was passed over.
struct Refusal {
  std::string backend;
  std::string kernel;
  std::string reason;
};

namespace internal {

// Some of one op's kernels, in the order in which they are asked.
struct Candidates {
  std::span<const Kernel> kernels;
  // They take the calls that another kernel is not right for. The last is then asked even if
  // kernels_off names it.
  bool is_fallback = false;
};

struct Resolution {
  const Kernel* kernel = nullptr;  // It is null if every candidate declined.
  Contract contract;
  std::vector<Refusal> refusals;
};

// Asks the candidates in order, and takes the first that accepts. Its conditions on constants are
// checked here, so those left in the contract are on the data of each call.
Resolution Resolve(const Registry& registry, const Options& options, const Problem& problem,
                   const Candidates& candidates);

// A kernel is chosen by the dtype of its first input, or of its output if it has no input.
inline DType KeyDType(const Problem& problem) {
  return problem.inputs.empty() ? problem.outputs[0].dtype : problem.inputs[0].dtype;
}

// Returns the kernels of its op that come after this one.
Candidates FallbacksOf(const Registry& registry, const Kernel& kernel);

// Whether any kernel of the op takes the dtype.
bool HasKernel(const Registry& registry, std::string_view op, DType dtype);

// Whether one does that the options and the CPU allow, and that is more than a fallback.
bool HasEnabledKernel(const Registry& registry, const Options& options, std::string_view op,
                      DType dtype);

inline bool HasDType(const Backend& backend, DType dtype) {
  return backend.has_dtype == nullptr || backend.has_dtype(dtype);
}

// Whether the kernel takes this dtype, and belongs to a backend that takes every problem.
bool IsReferenceFor(const Registry& registry, const Kernel& kernel, DType dtype);

// Says why the options rule the backend out for this op, or gives "" if they do not.
std::string WhyDisabled(const Backend& backend, const Options& options, std::string_view op);

// Says why a pattern of `backend` may not swallow this op, or gives "" if it may. Either the
// options rule the backend out, or one of a higher priority would run the op.
std::string WhyNotFusible(const Registry& registry, const Options& options, const Backend& backend,
                          std::string_view op, DType dtype);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_CORE_RESOLVER_H_
