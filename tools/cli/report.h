// What the commands print, as text or JSON.

#ifndef OARLOCK_TOOLS_CLI_REPORT_H_
#define OARLOCK_TOOLS_CLI_REPORT_H_

#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/runtime/step_info.h"

namespace oarlock::cli {

// `seconds` has a time for each step, or is empty.
void PrintPlan(const std::vector<StepInfo>& steps, const std::vector<double>& seconds, bool json);

// Its parts.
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

void PrintSummary(const std::string& name, const Tensor& row_major);

void PrintTimes(double first_run, const std::vector<double>& sorted_seconds, bool json);

struct CaseResult {
  enum class Verdict : uint8_t { kPassed, kUnsupported, kWrong, kFailed };
  std::string folder;
  Verdict verdict;
  std::string reason;
};
// The verdict and its reason, on one line.
std::string ToString(const CaseResult& result);
void PrintCases(const std::vector<CaseResult>& results, bool json);

void PrintOps(const Registry& registry, bool json);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_REPORT_H_
