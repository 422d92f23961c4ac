#ifndef OARLOCK_FRAMEWORK_RUNTIME_MEMORY_PLANNER_H_
#define OARLOCK_FRAMEWORK_RUNTIME_MEMORY_PLANNER_H_

#include "oarlock/framework/runtime/plan.h"

namespace oarlock::internal {

// Grants the aliases that are safe, and gives each remaining arena storage and each step's scratch
// an offset, reusing the memory of what is dead.
void PlanMemory(Plan& plan);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_MEMORY_PLANNER_H_
