// Declares the `check` command, which runs folders of ONNX test data.

#ifndef OARLOCK_TOOLS_CLI_CHECK_H_
#define OARLOCK_TOOLS_CLI_CHECK_H_

#include "oarlock/tools/cli/commands.h"

namespace oarlock::cli {

// Runs every case in or below the request's folders. A case is a model.onnx beside folders named
// test_data_set_*, which hold input_<i>.pb and output_<i>.pb. Returns false if any case is wrong or
// failed; unsupported cases do not count as failures.
bool Check(const Request& request);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_CHECK_H_
