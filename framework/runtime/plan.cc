#include "oarlock/framework/runtime/plan.h"

#include <algorithm>

namespace oarlock::internal {

StepInfo InfoOf(const Plan& plan, const Step& step) {
  const PreparedKernel& kernel = plan.binding[step.kernel];
  return {.op = std::string(kernel.op.name()),
          .name = step.name,
          .backend = kernel.kernel->backend,
          .kernel = step.packs ? "pack" : kernel.kernel->name,
          .implementation = kernel.implementation,
          .inputs = kernel.inputs,
          .outputs = kernel.outputs,
          .in_place = step.in_place,
          .reason = step.reason.empty() || step.packs || step.reason == kNeedsOwnMemory
                        ? step.reason
                        : StrCat(step.reason, " ", LayoutName(kernel.outputs[0])),
          .declined = kernel.declined,
          .patterns = step.provenance.patterns,
          .fused = step.provenance.fused,
          .not_fused = step.provenance.not_fused};
}

Explanation::Explanation(size_t num_inputs) : live_(num_inputs) {
  for (size_t i = 0; i < num_inputs; ++i) live_[i].input = static_cast<int>(i);
}

void Explanation::Append(const Plan& plan) {
  const Executable& code = *plan.executable;
  live_.insert(live_.end(), results_.begin(), results_.end());
  std::vector<int> writers(code.storages.size(), -1);  // The last step to write each.
  const auto source_of = [&](int slot) {
    const int id = code.slots[slot].storage;
    const Storage& storage = code.storages[id];
    return storage.kind == Storage::Kind::kInput ? live_[storage.index]
                                                 : StepInfo::Source{writers[id]};
  };
  for (const Step& step : code.steps) {
    StepInfo& info = steps_.emplace_back(InfoOf(plan, step));
    for (size_t i = 0; i < info.inputs.size(); ++i)
      info.sources.push_back(source_of(step.inputs[i]));
    for (const int slot : step.outputs)
      writers[code.slots[slot].storage] = static_cast<int>(steps_.size()) - 1;
  }
  std::vector<StepInfo::Source> outputs;
  for (const int slot : code.outputs) {
    const int step = outputs.emplace_back(source_of(slot)).step;
    if (step >= 0 && !code.cut)
      steps_[step].results.push_back(static_cast<int>(outputs.size()) - 1);
  }
  if (!code.cut) return;
  const auto operands = outputs.end() - code.cut->operands;
  live_.assign(outputs.begin(), operands);
  operands_.assign(operands, outputs.end());
  if (std::exchange(first_node_, code.cut->next.first_node) != code.cut->next.first_node)
    results_.clear();
}

void Explanation::AppendCall(StepInfo call) {
  call.sources = operands_;
  results_.insert(results_.end(), call.outputs.size(), {static_cast<int>(steps_.size())});
  steps_.push_back(std::move(call));
}

}  // namespace oarlock::internal
