// Declares the HTML page that `explain --html` writes.

#ifndef OARLOCK_TOOLS_REPORT_PAGE_H_
#define OARLOCK_TOOLS_REPORT_PAGE_H_

#include <string>
#include <vector>

#include "oarlock/framework/graph/program.h"
#include "oarlock/framework/runtime/step_info.h"

namespace oarlock::report {

// Returns a plan as one HTML page that needs no other file and no script. `seconds` has a time for
// each step, or is empty. Throws kUnsupported if the plan is too large to draw.
std::string PlanAsPage(const std::string& title, const Program& program,
                       const std::vector<StepInfo>& steps, const std::vector<double>& seconds);

}  // namespace oarlock::report

#endif  // OARLOCK_TOOLS_REPORT_PAGE_H_
