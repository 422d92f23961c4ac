#include "oarlock/framework/runtime/plan.h"

#include <algorithm>

namespace oarlock::internal {

bool MayOverwrite(const Plan& plan, const Step& step, int output, int slot) {
  const TensorDesc& written = plan.slots[step.outputs[output]].desc;
  // Every input that lies in that storage must allow it, since a second one may be a transposed
  // view of the first.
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

Explanation::Explanation(size_t num_inputs) : sources_(num_inputs) {
  for (size_t i = 0; i < num_inputs; ++i) sources_[i].input = static_cast<int>(i);
}

void Explanation::Append(const Plan& plan) {
  std::vector<int> writers(plan.storages.size(), -1);  // The last step to write each.
  const auto source_of = [&](int slot) {
    const int id = plan.slots[slot].storage;
    const Storage& storage = plan.storages[id];
    return storage.kind == Storage::Kind::kInput ? sources_[storage.index]
                                                 : StepInfo::Source{writers[id]};
  };
  for (const Step& step : plan.steps) {
    StepInfo& info = steps_.emplace_back(step.info);
    for (size_t i = 0; i < info.inputs.size(); ++i)
      info.sources.push_back(source_of(step.inputs[i]));
    for (const int slot : step.outputs)
      writers[plan.slots[slot].storage] = static_cast<int>(steps_.size()) - 1;
  }
  std::vector<StepInfo::Source> results;
  for (const int slot : plan.outputs) {
    const int step = results.emplace_back(source_of(slot)).step;
    if (step >= 0 && !plan.cut)
      steps_[step].results.push_back(static_cast<int>(results.size()) - 1);
  }
  sources_ = std::move(results);
}

}  // namespace oarlock::internal
