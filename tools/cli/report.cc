#include "oarlock/tools/cli/report.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <limits>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>

namespace oarlock::cli {
namespace {

using internal::Join;
using internal::Quoted;
using internal::StrCat;
using Json = nlohmann::ordered_json;

constexpr std::array<std::string_view, 4> kVerdicts = {"passed", "unsupported", "wrong", "failed"};

// A model's names need not be valid UTF-8.
std::string Dump(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

void Print(const Json& json) { std::cout << Dump(json); }

Json ToJson(const std::vector<TensorDesc>& tensors) {
  Json list = Json::array();
  for (const TensorDesc& t : tensors) {
    list.push_back({{"dtype", ToString(t.dtype)},
                    {"dims", std::vector<int64_t>(t.dims.begin(), t.dims.end())},
                    {"layout", LayoutName(t)}});
  }
  return list;
}

Json ToJson(const StepInfo& step) {
  Json declined = Json::array();
  for (const Refusal& r : step.declined) {
    declined.push_back({{"backend", r.backend}, {"kernel", r.kernel}, {"reason", r.reason}});
  }
  return {{"op", step.op},
          {"backend", step.backend},
          {"kernel", step.kernel},
          {"name", step.name},
          {"implementation", step.implementation},
          {"inputs", ToJson(step.inputs)},
          {"outputs", ToJson(step.outputs)},
          {"in_place", step.in_place},
          {"reason", step.reason},
          {"declined", declined},
          {"patterns", step.patterns},
          {"fused", step.fused},
          {"not_fused", step.not_fused}};
}

// Integers in full, since a double would round the largest.
std::string Element(const Tensor& tensor, int64_t i) {
  if (tensor.dtype() == DType::kI64) return StrCat(tensor.raw<int64_t>()[i]);
  if (tensor.dtype() == DType::kU64) return StrCat(tensor.raw<uint64_t>()[i]);
  const double value =
      internal::LoadAsDouble(tensor.dtype(), tensor.raw() + i * SizeOf(tensor.dtype()));
  return IsFloat(tensor.dtype()) ? StrCat(value) : StrCat(static_cast<int64_t>(value));
}

}  // namespace

std::string Milliseconds(double seconds) { return StrCat(std::round(seconds * 1e7) / 1e4, " ms"); }

std::string StepAsText(size_t index, const StepInfo& step, const std::vector<double>& seconds) {
  std::ostringstream text;
  text << std::setw(3) << index << "  " << step.op << " " << Quoted(step.name) << "  "
       << step.backend << "/" << step.kernel
       << (step.implementation.empty() ? "" : " (" + step.implementation + ")")
       << (step.in_place ? ", in place" : "")
       << (seconds.empty() ? "" : "  " + Milliseconds(seconds[index])) << "\n       "
       << Join(step.inputs) << " -> " << Join(step.outputs) << "\n";
  if (!step.reason.empty()) text << "       because " << step.reason << "\n";
  if (!step.fused.empty())
    text << "       fused " << Join(step.fused, " + ") << ", by " << Join(step.patterns) << "\n";
  for (const std::string& reason : step.not_fused) text << "       not fused by " << reason << "\n";
  for (const Refusal& r : step.declined)
    text << "       " << r.backend << "/" << r.kernel << " declined: " << r.reason << "\n";
  return text.str();
}

std::string PlanTotals(const std::vector<StepInfo>& steps, const std::vector<double>& seconds) {
  return StrCat("steps: ", steps.size(),
                ", on oneDNN: ", std::ranges::count(steps, kOnednnBackend, &StepInfo::backend),
                ", reorders: ", std::ranges::count(steps, "reorder", &StepInfo::op),
                seconds.empty() ? ""
                                : ", time: " + Milliseconds(std::accumulate(seconds.begin(),
                                                                            seconds.end(), 0.0)));
}

std::string PlanAsJson(const std::vector<StepInfo>& steps, const std::vector<double>& seconds) {
  Json list = Json::array();
  for (size_t i = 0; i < steps.size(); ++i) {
    list.push_back(ToJson(steps[i]));
    if (!seconds.empty()) list.back()["median_ms"] = seconds[i] * 1e3;
  }
  return Dump({{"steps", list}});
}

void PrintPlan(const std::vector<StepInfo>& steps, const std::vector<double>& seconds, bool json) {
  if (json) {
    std::cout << PlanAsJson(steps, seconds);
    return;
  }
  for (size_t i = 0; i < steps.size(); ++i) std::cout << StepAsText(i, steps[i], seconds);
  std::cout << PlanTotals(steps, seconds) << "\n";
}

std::string TraceAsJson(const std::vector<Span>& spans, double seconds) {
  const auto event = [](std::string_view name, std::string_view category, double start,
                        double length) {
    return Json{{"name", name}, {"cat", category},   {"ph", "X"},          {"pid", 1},
                {"tid", 1},     {"ts", start * 1e6}, {"dur", length * 1e6}};
  };
  Json events = Json::array({event("run", "oarlock", 0, seconds)});
  for (const auto& [step, start, length] : spans) {
    events.push_back(event(step.op, step.backend, start, length));
    events.back()["args"] = {{"name", step.name},
                             {"kernel", StrCat(step.backend, "/", step.kernel)},
                             {"implementation", step.implementation},
                             {"inputs", Join(step.inputs)},
                             {"outputs", Join(step.outputs)}};
  }
  return Dump({{"traceEvents", events}, {"displayTimeUnit", "ms"}});
}

std::string ValidUtf8(const std::string& text) { return Json::parse(Dump(text)); }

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
                Join(internal::Split(result.reason, '\n'), " "));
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
                         {"dtypes", internal::Split(dtypes, ' ')}});
    }
    ops.push_back({{"op", name}, {"kernels", kernels}});
  }
  if (json) Print({{"ops", ops}});
}

}  // namespace oarlock::cli
