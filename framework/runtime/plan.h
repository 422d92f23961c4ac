#ifndef OARLOCK_FRAMEWORK_RUNTIME_PLAN_H_
#define OARLOCK_FRAMEWORK_RUNTIME_PLAN_H_

#include <memory>
#include <optional>
#include <vector>

#include "oarlock/framework/graph/stages.h"
#include "oarlock/framework/runtime/object_pool.h"
#include "oarlock/framework/runtime/step_info.h"

namespace oarlock::internal {

// A stretch of memory. Views, and kernels that work in place, give it several slots.
struct Storage {
  enum class Kind : uint8_t { kInput, kConstant, kArena, kOutput };
  Kind kind = Kind::kArena;
  int index = 0;  // This says which input or output it is.
  int64_t bytes = 0;
  int64_t origin = 0;  // The bytes from its start to index zero, which negative strides move.
  int64_t arena_offset = 0;
  std::shared_ptr<const Tensor> constant;
};

// One value in one layout.
struct Slot {
  TensorDesc desc;
  int storage = 0;
};

struct Plan;

// Belongs to a step whose kernel is right for some values only. Where the data of a call fails the
// conditions, the op's next candidate takes the call, in a plan that is compiled on first need.
struct Guard {
  Conditions conditions;
  std::function<std::shared_ptr<const Plan>(const KernelFrame&)> compile_fallback;
  // An earlier step packs these inputs. The conditions and the fallback need them as they were, so
  // the step has those forms as further inputs, in this order.
  std::vector<int> packed_inputs;

  std::mutex mutex;
  std::shared_ptr<const Plan> fallback;
};

// One call of a kernel.
struct Step {
  Op op;
  KernelFunction run;
  std::vector<int> inputs;  // These and the outputs are slots.
  std::vector<int> outputs;
  std::vector<std::pair<int, int>> aliases;  // The kernel permits each output to replace its input.
  int64_t scratch_bytes = 0;
  int64_t scratch_offset = 0;
  StepInfo info;
  std::unique_ptr<Guard> guard;
};

// Prepared kernels and their memory, for one set of input shapes and layouts. Once it is built, any
// number of threads may run it.
struct Plan {
  std::vector<Storage> storages;
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<int> outputs;  // These are slots.
  int64_t arena_bytes = 0;
  // These were computed from constants. Holding them keeps them in the weight store, with their
  // packed forms, for the plans of other shapes.
  std::vector<std::shared_ptr<const Tensor>> held;
  std::optional<Cut> cut;  // It is set if the program goes on in another stage.

  // Each concurrent run borrows a frame for every step.
  mutable ObjectPool<std::vector<KernelFrame>> frames;
};

// Whether the step may write its `output` over this slot, which is one that it reads.
bool MayOverwrite(const Plan& plan, const Step& step, int output, int slot);

// Collects the steps of a run for `explain`, and links each to the steps that it reads.
class Explanation {
 public:
  explicit Explanation(size_t num_inputs);
  // Adds the plan of the next stage.
  void Append(const Plan& plan);
  const std::vector<StepInfo>& steps() const { return steps_; }

 private:
  std::vector<StepInfo> steps_;
  std::vector<StepInfo::Source> sources_;  // These say where the next stage's inputs come from.
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_PLAN_H_
