// A plan as text, as JSON and as a trace.

#ifndef OARLOCK_TOOLS_REPORT_REPORT_H_
#define OARLOCK_TOOLS_REPORT_REPORT_H_

#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>
#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/runtime/step_info.h"

namespace oarlock::report {

using Json = nlohmann::ordered_json;
std::string Dump(const Json& json);

// In these, `seconds` has a time for each step, or is empty.
std::string StepAsText(size_t index, const StepInfo& step, const std::vector<double>& seconds);
std::string PlanTotals(const std::vector<StepInfo>& steps, const std::vector<double>& seconds);
std::string PlanAsJson(const std::vector<StepInfo>& steps, const std::vector<double>& seconds);
std::string Milliseconds(double seconds);

// A step of a run that took `seconds` in all.
struct Span {
  StepInfo step;
  double start;
  double seconds;
};
// In Chrome's trace format.
std::string TraceAsJson(const std::vector<Span>& spans, double seconds);

// With U+FFFD for what is not UTF-8.
std::string ValidUtf8(const std::string& text);

}  // namespace oarlock::report

#endif  // OARLOCK_TOOLS_REPORT_REPORT_H_
