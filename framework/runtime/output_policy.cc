#include "oarlock/framework/runtime/output_policy.h"

namespace oarlock::internal {
namespace {

std::pair<intptr_t, intptr_t> AddressRange(const Tensor& t) {
  const Extent extent = ExtentOf(t.desc());
  const auto origin = reinterpret_cast<intptr_t>(TensorAccess::Data(t));
  return {origin + extent.begin * SizeOf(t.dtype()), origin + extent.end * SizeOf(t.dtype())};
}

}  // namespace

bool MayOverlap(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return false;
  const auto [a_begin, a_end] = AddressRange(a);
  const auto [b_begin, b_end] = AddressRange(b);
  return a_begin < b_end && b_begin < a_end;
}

void OutputPolicy::SetTargets(std::span<const Tensor> outputs,
                              std::span<const Tensor* const> inputs) {
  mode = outputs.empty() ? Mode::kAsComputed : Mode::kInto;
  targets.clear();
  overlaps.assign(outputs.empty() ? 0 : inputs.size(), Overlap::kNone);
  for (const Tensor& output : outputs) {
    targets.emplace_back(output);
    const auto [begin, end] = AddressRange(output);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto [input_begin, input_end] = AddressRange(*inputs[i]);
      if (end <= input_begin || input_end <= begin) continue;
      const bool same_start = targets.size() == 1 && output.raw() == inputs[i]->raw();
      overlaps[i] = same_start ? Overlap::kSameStart : Overlap::kOther;
    }
  }
}

}  // namespace oarlock::internal
