#include "oarlock/framework/runtime/executor.h"

#include <algorithm>
#include <chrono>

#include "oarlock/platform/buffer.h"

namespace oarlock::internal {
namespace {

// The tensors of a new frame have no memory yet. Each run points them at its own.
std::vector<KernelFrame> MakeFrames(const Plan& plan) {
  const auto unbound = [&](const std::vector<int>& slots) {
    std::vector<Tensor> tensors;
    tensors.reserve(slots.size());
    for (const int slot : slots) {
      tensors.push_back(TensorAccess::Make(plan.slots[slot].desc, nullptr, nullptr));
    }
    return tensors;
  };
  std::vector<KernelFrame> frames;
  frames.reserve(plan.steps.size());
  for (const Step& step : plan.steps) {
    frames.push_back({&step.op, unbound(step.inputs), unbound(step.outputs)});
    frames.back().inputs.resize(step.info.inputs.size());  // The rest are only for its guard.
  }
  return frames;
}

Tensor MakeOutput(const Plan& plan, const Slot& slot, std::span<const Tensor* const> inputs) {
  const Storage& storage = plan.storages[slot.storage];
  if (storage.kind == Storage::Kind::kInput) {
    return TensorAccess::View(*inputs[storage.index], slot.desc);
  }
  if (storage.kind == Storage::Kind::kConstant) {
    return TensorAccess::View(*storage.constant, slot.desc);
  }
  std::shared_ptr<std::byte> memory = Allocate(storage.bytes);
  std::byte* data = memory.get() + storage.origin;
  return TensorAccess::Make(slot.desc, data, std::move(memory));
}

// Runs the step's kernel. It returns false if the data of this call is not what the kernel is right
// for. `tested` has the tensors that the conditions see.
bool TryKernel(const Step& step, KernelFrame& frame, KernelFrame& tested) {
  try {
    ExecutionContext context(frame);
    ExecutionContext test(tested);
    const Conditions* conditions = step.guard ? &step.guard->conditions : nullptr;
    if (conditions != nullptr) {
      for (const auto& [input, allowed] : conditions->ranges) {
        if (!allowed.Contains(RangeOf(test.input(input)))) return false;
      }
      if (conditions->before && !conditions->before(test)) return false;
    }
    step.run(context);
    return conditions == nullptr || !conditions->afterwards || conditions->afterwards(test);
  } catch (const Error& error) {
    Fail(error.code(), step.info.op, " ", Quoted(step.info.name), " on ", Join(step.info.inputs),
         ": ", error.what());
  }
}

const Plan& FallbackOf(Guard& guard, const KernelFrame& frame) {
  const std::scoped_lock lock(guard.mutex);
  if (guard.fallback == nullptr) guard.fallback = guard.compile_fallback(frame);
  return *guard.fallback;
}

// Says where the slots of a plan lie in one run.
struct Memory {
  const Plan& plan;
  std::span<const Tensor* const> inputs;
  const std::vector<Tensor>& outputs;
  std::byte* arena;

  std::byte* operator[](int slot) const {
    const Storage& storage = plan.storages[plan.slots[slot].storage];
    switch (storage.kind) {
      case Storage::Kind::kInput:
        return TensorAccess::Data(*inputs[storage.index]);
      case Storage::Kind::kConstant:
        return TensorAccess::Data(*storage.constant);
      case Storage::Kind::kOutput:
        return TensorAccess::Data(outputs[storage.index]);
      default:
        return arena + storage.arena_offset + storage.origin;
    }
  }
};

void RunStep(const Step& step, KernelFrame& frame, const Memory& memory) {
  for (size_t i = 0; i < frame.inputs.size(); ++i)
    TensorAccess::Rebind(frame.inputs[i], memory[step.inputs[i]]);
  for (size_t i = 0; i < frame.outputs.size(); ++i)
    TensorAccess::Rebind(frame.outputs[i], memory[step.outputs[i]]);
  frame.scratch = memory.arena + step.scratch_offset;

  // A guard sees a packed input as it was before packing.
  std::optional<KernelFrame> unpacked;
  for (size_t i = frame.inputs.size(); i < step.inputs.size(); ++i) {
    if (!unpacked) unpacked = {frame.op, frame.inputs, frame.outputs, frame.scratch};
    unpacked->inputs[step.guard->packed_inputs[i - frame.inputs.size()]] =
        TensorAccess::Make(memory.plan.slots[step.inputs[i]].desc, memory[step.inputs[i]], nullptr);
  }
  KernelFrame& tested = unpacked ? *unpacked : frame;
  if (!TryKernel(step, frame, tested))
    Execute(FallbackOf(*step.guard, tested), Addresses(tested.inputs), tested.outputs);
}

}  // namespace

void Execute(const Plan& plan, std::span<const Tensor* const> inputs, std::vector<Tensor>& outputs,
             std::byte* arena, const StepObserver* observer) {
  if (outputs.empty()) {
    outputs.reserve(plan.outputs.size());
    for (const int slot : plan.outputs)
      outputs.push_back(MakeOutput(plan, plan.slots[slot], inputs));
  }
  const auto own_arena = !arena && plan.arena_bytes > 0 ? Allocate(plan.arena_bytes) : nullptr;
  const Memory memory{plan, inputs, outputs, own_arena ? own_arena.get() : arena};

  const ObjectPool<std::vector<KernelFrame>>::Lease frames(plan.frames);
  if (frames->empty()) *frames = MakeFrames(plan);
  using Clock = std::chrono::steady_clock;
  for (size_t s = 0; s < plan.steps.size(); ++s) {
    const auto start = observer != nullptr ? Clock::now() : Clock::time_point();
    RunStep(plan.steps[s], (*frames)[s], memory);
    if (observer == nullptr) continue;
    const std::chrono::duration<double> took = Clock::now() - start;
    (*observer)(plan.steps[s].info, (*frames)[s].outputs, took.count());
  }
}

std::vector<const Tensor*> Addresses(const std::vector<Tensor>& tensors) {
  std::vector<const Tensor*> addresses;
  addresses.reserve(tensors.size());
  for (const Tensor& tensor : tensors) addresses.push_back(&tensor);
  return addresses;
}

}  // namespace oarlock::internal
