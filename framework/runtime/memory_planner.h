#ifndef OARLOCK_FRAMEWORK_RUNTIME_MEMORY_PLANNER_H_
#define OARLOCK_FRAMEWORK_RUNTIME_MEMORY_PLANNER_H_

#include "oarlock/framework/runtime/plan.h"

namespace oarlock::internal {

// Lets steps work in place where that is safe. It then gives each remaining value, and each step's
// scratch, an offset in the arena, and reuses the memory of values that nothing reads any more.
void PlanMemory(Plan& plan);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_MEMORY_PLANNER_H_
