#ifndef OARLOCK_TOOLS_CLI_COMMANDS_H_
#define OARLOCK_TOOLS_CLI_COMMANDS_H_

#include <string>
#include <vector>

#include "oarlock/platform/options.h"

namespace oarlock::cli {

struct Request {
  std::string command;
  std::vector<std::string> arguments;
  Options options;
  std::string output_dir;
  std::string shapes;
  bool verify = false;
  bool profile = false;
  bool json = false;
  double rtol = 0;
  double atol = 0;
  std::string html;
  std::string trace;
  bool seed_missing = false;
  std::vector<std::string> flag_files;
};

// Returns the exit code, or throws Error.
int RunCommand(const Request& request);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_COMMANDS_H_
