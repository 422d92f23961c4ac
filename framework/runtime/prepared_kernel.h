#ifndef OARLOCK_FRAMEWORK_RUNTIME_PREPARED_KERNEL_H_
#define OARLOCK_FRAMEWORK_RUNTIME_PREPARED_KERNEL_H_

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/runtime/output_policy.h"

namespace oarlock::internal {

class PlanCache;
struct Plan;

// What all the plans of one Session or Eager are compiled with. It outlives them.
struct CompileContext {
  const Registry& registry;
  const Options& options;
  DerivedConstants& weights;
  PlanCache& folding_plans;
};

// Belongs to a kernel that is right for some values only. Where the data of a call fails the
// conditions, the op's next candidate takes the call, in a plan that is compiled on first need.
struct Guard {
  Conditions conditions;
  std::function<std::shared_ptr<const Plan>(const std::string& name, const OutputPolicy&)>
      compile_fallback;
  // An earlier step packs these inputs. The conditions and the fallback need them as they were, so
  // the step has those forms as further inputs, in this order.
  std::vector<int> packed_inputs;

  // Steps that share a kernel differ in their names, and in whether they run in place.
  struct Fallback {
    std::string name;
    OutputPolicy outputs;
    std::shared_ptr<const Plan> plan;
  };
  std::mutex mutex;
  std::list<Fallback> fallbacks;
};

// The kernel that was chosen for one problem, ready to run. Steps with equal problems share it.
struct PreparedKernel {
  Op op;
  const Kernel* kernel = nullptr;  // It is null if every candidate declined.
  std::vector<Refusal> declined;
  std::string implementation;
  bool is_view = false;
  KernelFunction run;
  // These are in the layouts that the kernel wants and gives.
  std::vector<TensorDesc> inputs;
  std::vector<TensorDesc> outputs;
  // For each input, these have a constant in the form that the kernel reads, or else the packing
  // that an earlier step must do, or neither.
  std::vector<std::shared_ptr<const Tensor>> constants;
  std::vector<std::optional<Packing>> packings;
  std::vector<std::pair<int, int>> aliases;  // The kernel permits each output to replace its input.
  int64_t scratch_bytes = 0;
  std::shared_ptr<Guard> guard;
  // These keep derived constants in the weight store, and constants that are read as they lie in
  // memory.
  std::vector<std::shared_ptr<const void>> held;
};
// A kernel that has been prepared again always replaces the old one.
inline bool Same(const PreparedKernel&, const PreparedKernel&) { return false; }

// Chooses a kernel, and reorders or packs its constant inputs.
PreparedKernel PrepareKernel(const Problem& problem, const Candidates& candidates,
                             const CompileContext& context);

// Returns the kernel of the step that packs an input of `reader` which is not constant.
PreparedKernel PackingKernel(const PreparedKernel& reader, int input);

// Says whether the kernel may write this output over this input, if both start at one address.
bool MayOverwrite(const PreparedKernel& kernel, int output, int input);

// Says whether the steps that were planned around one kernel would serve the other too.
bool NeedsSameSteps(const PreparedKernel& a, const PreparedKernel& b);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_PREPARED_KERNEL_H_
