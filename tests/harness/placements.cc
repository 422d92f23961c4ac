#include "oarlock/tests/harness/placements.h"

#include <algorithm>
#include <set>

#include "oarlock/tests/harness/layouts.h"

namespace oarlock::test::internal {
namespace {

using Placement = std::vector<NamedLayout>;  // A Placement has a layout for each input.

// Returns the layouts to test an input in. If `only` names one that the input's rank does not have,
// the input stays row-major.
std::vector<NamedLayout> CandidateLayouts(const Dims& dims, std::string_view only) {
  std::vector<NamedLayout> all = LayoutsFor(dims);
  if (only.empty()) return all;
  const auto named = std::ranges::find(all, only, &NamedLayout::name);
  return {named != all.end() ? *named : all[0]};
}

// Returns the combinations of layouts to test. With `pairs`, any two of the first eight inputs meet
// in every pair of layouts; otherwise the inputs only cycle through them. The pairs form an
// orthogonal array: for all a and b, input i gets layout (a + i * b) modulo a prime, and the eighth
// input gets layout b. The layouts of any two inputs then determine a and b.
std::vector<Placement> Placements(const Arrays& inputs, const std::vector<std::string>& only,
                                  bool pairs) {
  constexpr size_t kPrime = 7;  // This must be at least the number of layouts.
  std::vector<std::vector<NamedLayout>> layouts;
  layouts.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    layouts.push_back(
        CandidateLayouts(inputs[i].dims, only.empty() ? "" : only[std::min(i, only.size() - 1)]));
  std::set<std::vector<size_t>> seen;
  std::vector<Placement> placements;
  for (size_t n = 0; n < (pairs ? kPrime * kPrime : kPrime); ++n) {
    const size_t b = pairs ? n / kPrime : 1;
    std::vector<size_t> picks;
    Placement placement;
    for (size_t i = 0; i < inputs.size(); ++i) {
      picks.push_back((i == kPrime ? b : (n + i * b) % kPrime) % layouts[i].size());
      placement.push_back(layouts[i][picks.back()]);
    }
    if (seen.insert(picks).second) placements.push_back(std::move(placement));
  }
  return placements;
}

// With `constant`, the later inputs are marked so, since kernels pack constant weights ahead.
std::vector<Tensor> Placed(const Arrays& inputs, const std::vector<TensorType>& types,
                           const Placement& placement, bool constant) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor tensor = inputs[i].ToTensor(types[i].dtype, placement[i].layout);
    tensors.push_back(constant && i > 0 ? tensor.AsConstant() : tensor);
  }
  return tensors;
}

std::string TableRow(std::string_view layout, std::string_view result, std::string_view contract) {
  std::string row = StrCat("\n  ", layout);
  row.resize(18, ' ');
  row += result;
  if (!contract.empty()) row.resize(28, ' ');
  return StrCat(row, contract);
}

// Has a row for each layout, with all the inputs in it.
std::string LayoutTable(const Arrays& inputs, const std::vector<TensorType>& types, bool constant,
                        const Check& check, SpyReport* report) {
  const auto rank = [](const Array& input) { return input.dims.size(); };
  std::string table = TableRow("layout", "result", report != nullptr ? "the kernel" : "");
  for (const NamedLayout& layout : LayoutsFor(std::ranges::max(inputs, {}, rank).dims)) {
    const Placement placement = Placements(inputs, {std::string(layout.name)}, /*pairs=*/false)[0];
    if (report != nullptr) *report = {};
    const bool passed = FaultOf(check, Placed(inputs, types, placement, constant)).empty();
    const bool declined = report != nullptr && !report->declined.empty();
    table += TableRow(layout.name,
                      declined ? "declined"
                      : passed ? "passed"
                               : "FAILED",
                      report == nullptr ? ""
                      : declined        ? report->declined
                                        : report->layouts);
  }
  return table;
}

}  // namespace

std::string FaultOf(const Check& check, const std::vector<Tensor>& tensors) try {
  return check(tensors);
} catch (const Error& error) {
  if (error.code() == ErrorCode::kCancelled) throw;
  return error.what();
}

Fault InEveryLayout(const Arrays& inputs, const std::vector<TensorType>& types,
                    const std::vector<std::string>& only, bool pairs, const Check& check,
                    SpyReport* report) {
  const std::vector<Placement> placements = Placements(inputs, only, pairs);
  for (size_t n = 0; n < std::max<size_t>(placements.size(), 2); ++n) {
    const Placement& placement = placements[n % placements.size()];
    const bool constant = n % 2 == 1;
    const std::string found = FaultOf(check, Placed(inputs, types, placement, constant));
    if (found.empty()) continue;
    Fault fault;
    std::vector<std::string> operands;
    for (size_t i = 0; i < inputs.size(); ++i) {
      fault.layouts.emplace_back(placement[i].name);
      operands.push_back(
          StrCat(inputs[i].dims, " ", placement[i].name, constant && i > 0 ? " constant" : ""));
    }
    const bool has_contract = report != nullptr && !report->layouts.empty();
    fault.text = StrCat("on ", Join(operands), ": ", found,
                        has_contract ? "\nThe kernel " + report->layouts + "." : "");
    fault.text += LayoutTable(inputs, types, constant, check, report);
    return fault;
  }
  return {};
}

}  // namespace oarlock::test::internal
