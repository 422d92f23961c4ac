// Declares the formats of a plan that the command line and the C interface share: text, JSON and a
// Chrome trace. These functions return strings, and print nothing.

#ifndef OARLOCK_TOOLS_REPORT_REPORT_H_
#define OARLOCK_TOOLS_REPORT_REPORT_H_

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "oarlock/framework/runtime/step_info.h"

namespace oarlock::report {

using Json = nlohmann::ordered_json;
// Returns indented JSON in ASCII, with a final newline. A model's names need not be valid UTF-8, so
// invalid bytes become U+FFFD.
std::string Dump(const Json& json);

// These three format one step, a line of totals, and the whole plan. `seconds` has a time for each
// step, or is empty if the plan was not profiled.
std::string StepAsText(size_t index, const StepInfo& step, const std::vector<double>& seconds);
std::string PlanTotals(const std::vector<StepInfo>& steps, const std::vector<double>& seconds);
std::string PlanAsJson(const std::vector<StepInfo>& steps, const std::vector<double>& seconds);
// Formats a time, such as "1.25 ms".
std::string Milliseconds(double seconds);

// One step of a traced run. `start` is in seconds from the start of the run.
struct Span {
  StepInfo step;
  double start;
  double seconds;
};
// Returns a run that took `seconds` in all, in Chrome's trace format.
std::string TraceAsJson(const std::vector<Span>& spans, double seconds);

// Returns the text with U+FFFD in place of any bytes that are not valid UTF-8.
std::string ValidUtf8(const std::string& text);

}  // namespace oarlock::report

#endif  // OARLOCK_TOOLS_REPORT_REPORT_H_
