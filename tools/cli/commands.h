// Declares the entry point of the command line, which is independent of gflags.

#ifndef OARLOCK_TOOLS_CLI_COMMANDS_H_
#define OARLOCK_TOOLS_CLI_COMMANDS_H_

#include <memory>
#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"

namespace oarlock::cli {

// A parsed command line. Most fields hold the flag of the same name, which main.cc describes.
struct Request {
  std::string command;
  // These are the positional arguments after the command.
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
  // These are the files that --flagfile has named.
  std::vector<std::string> flag_files;
  std::vector<std::string> op_libraries;
  // RunCommand sets this. It has the built-in ops and those of the libraries.
  std::shared_ptr<const Registry> registry;
};

// Runs the command and returns its exit code. Throws Error for a bad flag, file or input.
int RunCommand(Request request);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_COMMANDS_H_
