// Formats a plan's steps as text, as JSON and as a Chrome trace.

#include "oarlock/tools/report/report.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>
#include "oarlock/kernels/backend_names.h"

namespace oarlock::report {
namespace {

using internal::Join;
using internal::Quoted;
using internal::StrCat;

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

}  // namespace

std::string Dump(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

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

}  // namespace oarlock::report
