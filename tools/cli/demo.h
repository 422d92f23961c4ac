// Declares the built-in network that the commands run when no model is given.

#ifndef OARLOCK_TOOLS_CLI_DEMO_H_
#define OARLOCK_TOOLS_CLI_DEMO_H_

#include "oarlock/framework/graph/program.h"

namespace oarlock::cli {

// Returns a small NHWC classifier whose weights are seeded random numbers.
Program DemoProgram();

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_DEMO_H_
