// Declares the comparison behind `run --verify`.

#ifndef OARLOCK_TOOLS_CLI_VERIFY_H_
#define OARLOCK_TOOLS_CLI_VERIFY_H_

#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/runtime/session.h"

namespace oarlock::cli {

// Compares each step and output of `program` with a run that uses neither oneDNN, the tuned kernels
// nor fusion. Prints the verdict, and returns whether the two runs agree.
bool Verify(const Program& program, const std::shared_ptr<const Registry>& registry,
            const Options& options, const std::vector<Tensor>& inputs);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_VERIFY_H_
