#include "oarlock/framework/runtime/executor.h"

#include <algorithm>
#include <chrono>

#include "oarlock/framework/runtime/memory_planner.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal {
namespace {

// Describes the kernel's tensors in a frame. Its constants get their memory now, and the other
// tensors on each run.
void FitFrame(const PreparedKernel& kernel, KernelFrame& frame) {
  frame.op = &kernel.op;
  frame.state = nullptr;
  frame.inputs.resize(kernel.inputs.size());
  frame.outputs.resize(kernel.outputs.size());
  for (size_t i = 0; i < kernel.inputs.size(); ++i) {
    if (const Tensor* constant = kernel.constants[i].get()) {
      frame.inputs[i] =
          TensorAccess::Make(constant->desc(), TensorAccess::Data(*constant), nullptr);
    } else if (const std::optional<Packing>& packing = kernel.packings[i]) {
      frame.inputs[i] =
          TensorAccess::Make({{DType::kU8, {packing->bytes}}, Layout({1})}, nullptr, nullptr);
    } else {
      frame.inputs[i] = TensorAccess::Make(kernel.inputs[i], nullptr, nullptr);
    }
  }
  for (size_t i = 0; i < kernel.outputs.size(); ++i)
    frame.outputs[i] = TensorAccess::Make(kernel.outputs[i], nullptr, nullptr);
}

Tensor MakeOutput(const Plan& plan, const Slot& slot, std::span<const Tensor* const> inputs) {
  const Storage& storage = plan.executable->storages[slot.storage];
  const TensorDesc& desc = plan.binding[slot.desc];
  if (storage.kind == Storage::Kind::kInput)
    return TensorAccess::View(*inputs[storage.index], desc);
  if (storage.kind == Storage::Kind::kConstant)
    return TensorAccess::View(plan.binding[storage.constant], desc);
  const ArenaLayout::Room room = RoomFor(desc);
  std::shared_ptr<std::byte> memory = Allocate(room.bytes);
  std::byte* data = memory.get() + room.origin;
  return TensorAccess::Make(desc, data, std::move(memory));
}

// Runs the step's kernel. It returns false if the data of this call is not what the kernel is right
// for. `tested` has the tensors that the conditions see.
bool TryKernel(const Step& step, const PreparedKernel& kernel, KernelFrame& frame,
               KernelFrame& tested) {
  try {
    ExecutionContext context(frame);
    ExecutionContext test(tested);
    const Conditions* conditions = kernel.guard ? &kernel.guard->conditions : nullptr;
    if (conditions != nullptr) {
      for (const auto& [input, allowed] : conditions->ranges) {
        if (!allowed.Contains(RangeOf(test.input(input)))) return false;
      }
      if (conditions->before && !conditions->before(test)) return false;
    }
    kernel.run(context);
    return conditions == nullptr || !conditions->afterwards || conditions->afterwards(test);
  } catch (const Error& error) {
    Fail(error.code(), kernel.op.name(), " ", Quoted(step.name), " on ", Join(kernel.inputs), ": ",
         error.what());
  }
}

void RunFallback(const Step& step, Guard& guard, KernelFrame& frame) {
  const std::vector<const Tensor*> inputs = Addresses(frame.inputs);
  OutputPolicy policy;
  policy.SetTargets(frame.outputs, inputs);
  const auto find = [&]() -> const Plan& {
    const std::scoped_lock lock(guard.mutex);
    for (const Guard::Fallback& fallback : guard.fallbacks) {
      if (fallback.name == step.name && fallback.outputs == policy) return *fallback.plan;
    }
    guard.fallbacks.push_back({step.name, policy, guard.compile_fallback(step.name, policy)});
    return *guard.fallbacks.back().plan;
  };
  Execute(find(), inputs, frame.outputs);
}

// Says where the slots of a plan lie in one run. No step reads a constant through its slot.
struct Memory {
  const Executable& code;
  const Binding& binding;
  const ArenaLayout& layout;
  std::span<const Tensor* const> inputs;
  const std::vector<Tensor>& outputs;
  std::byte* arena;

  std::byte* operator[](int id) const {
    const Slot& slot = code.slots[id];
    return StartOf(slot.storage) + (slot.offset ? binding[slot.offset] : 0);
  }

  std::byte* StartOf(int id) const {
    const Storage& storage = code.storages[id];
    if (storage.kind == Storage::Kind::kInput) return TensorAccess::Data(*inputs[storage.index]);
    if (storage.kind == Storage::Kind::kOutput) return TensorAccess::Data(outputs[storage.index]);
    return arena + layout.storages[id];
  }
};

void RunStep(const Step& step, const PreparedKernel& kernel, KernelFrame& frame,
             const Memory& memory) {
  for (size_t i = 0; i < frame.inputs.size(); ++i) {
    if (kernel.constants[i] == nullptr)
      TensorAccess::Rebind(frame.inputs[i], memory[step.inputs[i]]);
  }
  for (size_t i = 0; i < frame.outputs.size(); ++i)
    TensorAccess::Rebind(frame.outputs[i], memory[step.outputs[i]]);

  // A guard sees a packed input as it was before packing.
  std::optional<KernelFrame> unpacked;
  for (size_t i = frame.inputs.size(); i < step.inputs.size(); ++i) {
    if (!unpacked) unpacked = {frame.op, frame.inputs, frame.outputs, frame.scratch};
    const int input = kernel.guard->packed_inputs[i - frame.inputs.size()];
    unpacked->inputs[input] =
        TensorAccess::Make(kernel.inputs[input], memory[step.inputs[i]], nullptr);
  }
  KernelFrame& tested = unpacked ? *unpacked : frame;
  if (!TryKernel(step, kernel, frame, tested)) RunFallback(step, *kernel.guard, tested);
}

}  // namespace

void Execute(const Plan& plan, std::span<const Tensor* const> inputs, std::vector<Tensor>& outputs,
             std::byte* arena, const StepObserver* observer,
             const std::function<bool()>& cancelled) {
  const Executable& code = *plan.executable;
  const ArenaLayout& layout = *plan.arena;
  outputs.reserve(code.outputs.size());
  for (size_t i = 0; i < code.outputs.size(); ++i) {
    const auto make = [&] { return MakeOutput(plan, code.slots[code.outputs[i]], inputs); };
    if (i == outputs.size()) outputs.push_back(make());
    if (!outputs[i].defined()) outputs[i] = make();
  }
  const auto own_arena = !arena && layout.bytes > 0 ? Allocate(layout.bytes) : nullptr;
  const Memory memory{code,   plan.binding, layout,
                      inputs, outputs,      own_arena ? own_arena.get() : arena};

  const ObjectPool<std::vector<StepFrame>>::Lease frames(code.frames);
  frames->resize(code.steps.size());
  using Clock = std::chrono::steady_clock;
  for (size_t s = 0; s < code.steps.size(); ++s) {
    if (s > 0) StopIfCancelled(cancelled);
    const Step& step = code.steps[s];
    const PreparedKernel& kernel = plan.binding[step.kernel];
    auto& [fitted, frame] = (*frames)[s];
    if (fitted.get() != &kernel) {
      // The frame's state may refer to the old kernel, which therefore lives until it is gone.
      const std::shared_ptr<const void> old = std::move(fitted);
      FitFrame(kernel, frame);
      fitted = plan.binding.Holder(step.kernel);
    }
    frame.scratch = memory.arena + layout.scratch[s];
    const auto start = observer != nullptr ? Clock::now() : Clock::time_point();
    RunStep(step, kernel, frame, memory);
    if (observer == nullptr) continue;
    const std::chrono::duration<double> took = Clock::now() - start;
    (*observer)(InfoOf(plan, step), frame.outputs, took.count());
  }
}

void StopIfCancelled(const std::function<bool()>& cancelled) {
  if (cancelled && cancelled()) Fail(ErrorCode::kCancelled, "the run was cancelled");
}

std::vector<const Tensor*> Addresses(const std::vector<Tensor>& tensors) {
  std::vector<const Tensor*> addresses;
  addresses.reserve(tensors.size());
  for (const Tensor& tensor : tensors) addresses.push_back(&tensor);
  return addresses;
}

}  // namespace oarlock::internal
