#include "oarlock/framework/runtime/plan.h"

#include <algorithm>
#include <chrono>

#include "oarlock/platform/buffer.h"

namespace oarlock::internal {
namespace {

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

void RunStep(const Step& step, KernelFrame& frame) {
  try {
    ExecutionContext context(frame);
    step.run(context);
  } catch (const Error& error) {
    Fail(error.code(), step.info.op, " ", Quoted(step.info.name), " on ", Join(step.info.inputs),
         ": ", error.what());
  }
}

}  // namespace

void RunPlan(const Plan& plan, std::span<const Tensor* const> inputs, std::vector<Tensor>& outputs,
             std::byte* arena, const StepObserver* observer) {
  if (outputs.empty()) {
    outputs.reserve(plan.outputs.size());
    for (const int slot : plan.outputs)
      outputs.push_back(MakeOutput(plan, plan.slots[slot], inputs));
  }
  const auto address = [&](int slot) {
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
  };

  const Pool<std::vector<KernelFrame>>::Lease frames(plan.frames);
  if (frames->empty()) *frames = MakeFrames(plan);
  for (size_t s = 0; s < plan.steps.size(); ++s) {
    const Step& step = plan.steps[s];
    KernelFrame& frame = (*frames)[s];
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      TensorAccess::Rebind(frame.inputs[i], address(step.inputs[i]));
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      TensorAccess::Rebind(frame.outputs[i], address(step.outputs[i]));
    }
    frame.scratch = arena + step.scratch_offset;
    if (observer == nullptr) {
      RunStep(step, frame);
    } else {
      const auto start = std::chrono::steady_clock::now();
      RunStep(step, frame);
      const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
      (*observer)(step.info, frame.outputs, took.count());
    }
  }
}

void AppendSteps(const Plan& plan, std::vector<StepInfo::Source>& sources,
                 std::vector<StepInfo>& steps) {
  std::vector<int> writers(plan.storages.size(), -1);  // The last so far.
  const auto source_of = [&](int slot) {
    const int id = plan.slots[slot].storage;
    const Storage& storage = plan.storages[id];
    return storage.kind == Storage::Kind::kInput ? sources[storage.index]
                                                 : StepInfo::Source{writers[id]};
  };
  for (const Step& step : plan.steps) {
    StepInfo& info = steps.emplace_back(step.info);
    for (const int slot : step.inputs) info.sources.push_back(source_of(slot));
    for (const int slot : step.outputs)
      writers[plan.slots[slot].storage] = static_cast<int>(steps.size()) - 1;
  }
  std::vector<StepInfo::Source> results;
  for (const int slot : plan.outputs) {
    const int step = results.emplace_back(source_of(slot)).step;
    if (step >= 0 && !plan.cut) steps[step].results.push_back(static_cast<int>(results.size()) - 1);
  }
  sources = std::move(results);
}

std::vector<StepInfo::Source> InputSources(size_t count) {
  std::vector<StepInfo::Source> sources(count);
  for (size_t i = 0; i < count; ++i) sources[i].input = static_cast<int>(i);
  return sources;
}

bool MayOverwrite(const Plan& plan, const Step& step, int output, int slot) {
  const TensorDesc& written = plan.slots[step.outputs[output]].desc;
  // Every input in that storage counts: a second one may be a transposed view of the first.
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    const Slot& read = plan.slots[step.inputs[i]];
    if (read.storage != plan.slots[slot].storage) continue;
    if (std::ranges::find(step.aliases, std::pair(output, i)) == step.aliases.end() ||
        read.desc.type() != written.type() || !Equivalent(read.desc, written.layout)) {
      return false;
    }
  }
  return true;
}

}  // namespace oarlock::internal
