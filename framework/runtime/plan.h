#ifndef OARLOCK_FRAMEWORK_RUNTIME_PLAN_H_
#define OARLOCK_FRAMEWORK_RUNTIME_PLAN_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/graph/stages.h"
#include "oarlock/framework/runtime/object_pool.h"
#include "oarlock/framework/runtime/prepared_kernel.h"
#include "oarlock/framework/runtime/step_info.h"

namespace oarlock::internal {

// A stretch of memory. Views, and kernels that work in place, give it several slots.
struct Storage {
  enum class Kind : uint8_t { kInput, kConstant, kArena, kOutput };
  Kind kind = Kind::kArena;
  int index = 0;              // This says which input or output it is.
  Variable<TensorDesc> desc;  // It is just large enough for such a tensor.
  Variable<Tensor> constant;
};

// One value in one layout.
struct Slot {
  Variable<TensorDesc> desc;
  int storage = 0;
  // It is set for a part of the storage, and gives the bytes from the storage's element with index
  // zero to the slot's.
  Variable<int64_t> offset;
};

inline constexpr const char* kNeedsOwnMemory = "the output needs memory of its own";

// One call of a kernel.
struct Step {
  Variable<PreparedKernel> kernel;
  std::vector<int> inputs;  // These and the outputs are slots.
  std::vector<int> outputs;

  // The rest is for `explain` and for messages.
  std::string name;
  std::string reason;  // It says why, if the planner inserted this step.
  bool packs = false;
  bool in_place = false;
  Provenance provenance;
};

// What a run needs for one step. It lasts from run to run, until the step has another kernel.
struct StepFrame {
  std::shared_ptr<const void> kernel;
  KernelFrame frame;
};

// The compiled form of one stage: steps and their memory, in terms of the variables of a shape
// program. Once it is built it never changes, and the plans for all shapes that fit it share it.
struct Executable {
  std::vector<Storage> storages;
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<int> outputs;  // These are slots.
  std::optional<Cut> cut;    // It is set if the program goes on in another stage.

  // These outputs, by their index, are an input with more elements on one axis. See
  // OutputPolicy::kept.
  struct Appending {
    int input;
    int axis;
  };
  std::map<int, Appending> appending;

  ShapeProgram shapes;
  // New shapes enter the shape program through these variables.
  struct Input {
    Variable<TensorType> type;
    Variable<TensorDesc> desc;  // Either this or `constant` is set.
    Variable<Tensor> constant;
    uint64_t constant_id = 0;
  };
  std::vector<Input> inputs;
  Answers answers;

  // These were computed from constants. Holding them keeps them in the weight store, with their
  // packed forms, for other executables.
  std::vector<std::shared_ptr<const Tensor>> held;

  // Each concurrent run borrows a frame for every step.
  mutable ObjectPool<std::vector<StepFrame>> frames;
};

// Says where the storages and the steps' scratch memory lie in an arena.
struct ArenaLayout {
  std::vector<int64_t> storages;  // Each is the offset of the element with index zero.
  std::vector<int64_t> scratch;
  int64_t bytes = 0;

  // The layout serves other shapes as long as everything that varies stays within its room.
  struct Room {
    int64_t bytes = 0;
    int64_t origin = 0;  // The bytes from its start to index zero, which negative strides move.
  };
  std::vector<std::pair<Variable<TensorDesc>, Room>> tensor_rooms;
  std::vector<std::pair<Variable<PreparedKernel>, int64_t>> scratch_rooms;
};

// An executable, bound to one set of input shapes and layouts. Any number of threads may run it.
struct Plan {
  std::shared_ptr<const Executable> executable;
  Binding binding;
  std::shared_ptr<const ArenaLayout> arena;

  const std::optional<Cut>& cut() const { return executable->cut; }
  const TensorDesc& DescOfOutput(size_t output) const {
    return binding[executable->slots[executable->outputs[output]].desc];
  }
};

// Describes a step, but for its links to other steps.
StepInfo InfoOf(const Plan& plan, const Step& step);

// Collects the steps of a run for `explain`, and links each to the steps that it reads.
class Explanation {
 public:
  explicit Explanation(size_t num_inputs);
  // Adds the plan of the next stage.
  void Append(const Plan& plan);
  // Adds the op that the runtime called where the last stage ended.
  void AppendCall(StepInfo call);
  const std::vector<StepInfo>& steps() const { return steps_; }

 private:
  std::vector<StepInfo> steps_;
  // These say where the live values come from, the results of calls, and the last cut's operands.
  std::vector<StepInfo::Source> live_;
  std::vector<StepInfo::Source> results_;
  std::vector<StepInfo::Source> operands_;
  int first_node_ = 0;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_PLAN_H_
