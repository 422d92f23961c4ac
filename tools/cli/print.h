// What the commands print, as text or JSON.

#ifndef OARLOCK_TOOLS_CLI_PRINT_H_
#define OARLOCK_TOOLS_CLI_PRINT_H_

#include <string>
#include <vector>

#include "oarlock/tools/report/report.h"

namespace oarlock::cli {

using namespace report;

// `seconds` has a time for each step, or is empty.
void PrintPlan(const std::vector<StepInfo>& steps, const std::vector<double>& seconds, bool json);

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

#endif  // OARLOCK_TOOLS_CLI_PRINT_H_
