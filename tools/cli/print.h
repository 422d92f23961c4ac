// Declares what the commands print to the standard output, as text or as JSON. The formats of a
// plan are in tools/report, because the C interface needs them too.

#ifndef OARLOCK_TOOLS_CLI_PRINT_H_
#define OARLOCK_TOOLS_CLI_PRINT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/core/tensor.h"
#include "oarlock/framework/runtime/step_info.h"

namespace oarlock::cli {

// Prints a plan. `seconds` has a time for each step, or is empty if the plan was not profiled.
void PrintPlan(const std::vector<StepInfo>& steps, const std::vector<double>& seconds, bool json);

// Prints an output's type, its minimum, maximum and mean, and its first elements.
void PrintSummary(const std::string& name, const Tensor& row_major);

// Prints the result of `bench`. `first_run` is in seconds, and includes planning.
void PrintTimes(double first_run, const std::vector<double>& sorted_seconds, bool json);

// The outcome of one case of `check`.
struct CaseResult {
  // The verdicts are ordered from best to worst.
  enum class Verdict : uint8_t { kPassed, kUnsupported, kWrong, kFailed };
  std::string folder;
  Verdict verdict;
  std::string reason;
};
// Returns the verdict and its reason on one line.
std::string ToString(const CaseResult& result);
// Prints how many cases got each verdict. The JSON form lists the cases too.
void PrintCases(const std::vector<CaseResult>& results, bool json);

// Prints every op with its kernels and their dtypes.
void PrintOps(const Registry& registry, bool json);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_PRINT_H_
