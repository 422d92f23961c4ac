// Formats the commands' results for the standard output.

#include "oarlock/tools/cli/print.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <limits>
#include <nlohmann/json.hpp>
#include <string_view>

#include "oarlock/tools/report/report.h"

namespace oarlock::cli {
namespace {

using internal::Join;
using internal::Quoted;
using internal::StrCat;
using report::Json;
using report::Milliseconds;

// These names are in the order of CaseResult::Verdict.
constexpr std::array<std::string_view, 4> kVerdicts = {"passed", "unsupported", "wrong", "failed"};

void Print(const Json& json) { std::cout << report::Dump(json); }

// Formats element i. 64-bit integers are read directly, since a double would round the largest.
std::string Element(const Tensor& tensor, int64_t i) {
  if (tensor.dtype() == DType::kI64) return StrCat(tensor.raw<int64_t>()[i]);
  if (tensor.dtype() == DType::kU64) return StrCat(tensor.raw<uint64_t>()[i]);
  const double value =
      internal::LoadAsDouble(tensor.dtype(), tensor.raw() + i * SizeOf(tensor.dtype()));
  return IsFloat(tensor.dtype()) || internal::IsStorageFloat(tensor.dtype())
             ? StrCat(value)
             : StrCat(static_cast<int64_t>(value));
}

}  // namespace

void PrintPlan(const std::vector<StepInfo>& steps, const std::vector<double>& seconds, bool json) {
  if (json) {
    std::cout << report::PlanAsJson(steps, seconds);
    return;
  }
  for (size_t i = 0; i < steps.size(); ++i) std::cout << report::StepAsText(i, steps[i], seconds);
  std::cout << report::PlanTotals(steps, seconds) << "\n";
}

void PrintSummary(const std::string& name, const Tensor& row_major) {
  constexpr int64_t kShown = 10;
  const int64_t count = row_major.size();
  std::cout << "output " << Quoted(name) << ": " << ToString(row_major.desc().type());
  double least = std::numeric_limits<double>::infinity();
  double most = -least;
  double sum = 0;
  int64_t nans = 0;
  std::vector<std::string> shown;
  for (int64_t i = 0; i < count; ++i) {
    const DType dtype = row_major.dtype();
    const double value = internal::LoadAsDouble(dtype, row_major.raw() + i * SizeOf(dtype));
    if (i < kShown) shown.push_back(Element(row_major, i));
    nans += std::isnan(value) ? 1 : 0;
    sum += std::isnan(value) ? 0 : value;
    least = std::fmin(least, value);
    most = std::fmax(most, value);
  }
  if (nans < count) {
    std::cout << StrCat(", min ", least, ", max ", most, ", mean ",
                        sum / static_cast<double>(count - nans));
  }
  if (nans > 0) std::cout << ", " << nans << " NaN";
  std::cout << "\n  [" << Join(shown) << (count > kShown ? ", ..." : "") << "]\n";
}

void PrintTimes(double first_run, const std::vector<double>& sorted_seconds, bool json) {
  const auto at = [&](size_t percent) {
    return sorted_seconds[sorted_seconds.size() * percent / 100];
  };
  if (json) {
    return Print({{"median_ms", at(50) * 1e3},
                  {"min_ms", at(0) * 1e3},
                  {"p90_ms", at(90) * 1e3},
                  {"first_run_ms", first_run * 1e3},
                  {"runs", sorted_seconds.size()}});
  }
  std::cout << "median " << Milliseconds(at(50)) << ", min " << Milliseconds(at(0)) << ", p90 "
            << Milliseconds(at(90)) << " over " << sorted_seconds.size()
            << " runs; first run, with planning, " << Milliseconds(first_run) << "\n";
}

std::string ToString(const CaseResult& result) {
  return StrCat(kVerdicts[static_cast<size_t>(result.verdict)], result.reason.empty() ? "" : ": ",
                Join(internal::SplitText(result.reason, '\n'), " "));
}

void PrintCases(const std::vector<CaseResult>& results, bool json) {
  Json all;
  std::vector<std::string> counts;
  for (size_t v = 0; v < kVerdicts.size(); ++v) {
    const auto count =
        std::ranges::count(results, static_cast<CaseResult::Verdict>(v), &CaseResult::verdict);
    all[kVerdicts[v]] = count;
    counts.push_back(StrCat(count, " ", kVerdicts[v]));
  }
  if (!json) {
    std::cout << Join(counts) << "\n";
    return;
  }
  for (const CaseResult& r : results) {
    all["cases"].push_back({{"folder", r.folder},
                            {"verdict", kVerdicts[static_cast<size_t>(r.verdict)]},
                            {"reason", r.reason}});
  }
  Print(all);
}

void PrintOps(const Registry& registry, bool json) {
  Json ops = Json::array();
  for (const std::string& name : registry.OpNames()) {
    if (!json) std::cout << ToString(registry.MakeOp(name)) << "\n";
    Json kernels = Json::array();
    for (const Kernel& kernel : registry.Kernels(name)) {
      const std::string dtypes = Join(kernel.dtypes, " ");
      if (!json)
        std::cout << "    " << kernel.backend << "/" << kernel.name << ": " << dtypes << "\n";
      kernels.push_back({{"backend", kernel.backend},
                         {"kernel", kernel.name},
                         {"dtypes", internal::SplitText(dtypes, ' ')}});
    }
    ops.push_back({{"op", name}, {"kernels", kernels}});
  }
  if (json) Print({{"ops", ops}});
}

}  // namespace oarlock::cli
