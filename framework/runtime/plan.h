#ifndef OARLOCK_FRAMEWORK_RUNTIME_PLAN_H_
#define OARLOCK_FRAMEWORK_RUNTIME_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "oarlock/framework/core/kernel.h"
#include "oarlock/framework/graph/specializer.h"
#include "oarlock/framework/runtime/pool.h"
#include "oarlock/framework/runtime/step_info.h"

namespace oarlock::internal {

// A stretch of memory. Views, and kernels that work in place, give it several slots.
struct Storage {
  enum class Kind : uint8_t { kInput, kConstant, kArena, kOutput };

  Kind kind = Kind::kArena;
  int index = 0;  // Of the input or output.
  int64_t bytes = 0;
  int64_t origin = 0;  // Bytes from its start to the element at index zero.
  int64_t arena_offset = 0;
  std::shared_ptr<const Tensor> constant;
};

// One value in one layout.
struct Slot {
  TensorDesc desc;
  int storage = 0;
};

struct Step {
  Op op;
  KernelFunction run;
  std::vector<int> inputs;  // Slots.
  std::vector<int> outputs;
  std::vector<std::pair<int, int>> aliases;  // As the kernel permitted them.
  int64_t scratch_bytes = 0;
  int64_t scratch_offset = 0;
  StepInfo info;
};

// Prepared kernels and their memory, for one set of input shapes and layouts. It does not change
// once built, so any threads may run it.
struct Plan {
  std::vector<Storage> storages;
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<int> outputs;  // Slots.
  int64_t arena_bytes = 0;
  // What was computed from constants. It is held so that the plan for another shape finds it in the
  // weight store, and its packed forms too.
  std::vector<std::shared_ptr<const Tensor>> folded;
  std::optional<Cut> cut;  // Set if the program goes on in another stage.
  mutable Pool<std::vector<KernelFrame>> frames;
};

// Allocates `outputs` if it is empty; else the plan was made for those tensors, and fills them.
void RunPlan(const Plan& plan, std::span<const Tensor* const> inputs, std::vector<Tensor>& outputs,
             std::byte* arena, const StepObserver* observer);

// Appends the plan's steps. `sources` are those of its inputs, and become those of its outputs.
void AppendSteps(const Plan& plan, std::vector<StepInfo::Source>& sources,
                 std::vector<StepInfo>& steps);
// The sources of a program's own inputs.
std::vector<StepInfo::Source> InputSources(size_t count);

// Whether the step may write its `output` over this slot, which is one that it reads.
bool MayOverwrite(const Plan& plan, const Step& step, int output, int slot);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_PLAN_H_
