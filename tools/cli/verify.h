#ifndef OARLOCK_TOOLS_CLI_VERIFY_H_
#define OARLOCK_TOOLS_CLI_VERIFY_H_

#include <vector>

#include "oarlock/framework/runtime/session.h"

namespace oarlock::cli {

// Compares each step and output of `program` with a run on the native kernels, prints the verdict,
// and returns whether they agree.
bool Verify(const Program& program, const Options& options, const std::vector<Tensor>& inputs);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_VERIFY_H_
