#ifndef OARLOCK_TOOLS_CLI_DEMO_H_
#define OARLOCK_TOOLS_CLI_DEMO_H_

#include "oarlock/framework/graph/program.h"

namespace oarlock::cli {

// A small NHWC classifier with seeded weights.
Program DemoProgram();

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_DEMO_H_
