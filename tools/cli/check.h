#ifndef OARLOCK_TOOLS_CLI_CHECK_H_
#define OARLOCK_TOOLS_CLI_CHECK_H_

#include "oarlock/tools/cli/commands.h"

namespace oarlock::cli {

// Runs each case in or below the request's folders: a model.onnx beside folders test_data_set_*,
// which hold input_<i>.pb and output_<i>.pb. Returns whether each passed or is unsupported.
bool Check(const Request& request);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_CHECK_H_
