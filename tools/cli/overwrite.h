// Which files a command may write over. A command asks about all of them before it writes any.

#ifndef OARLOCK_TOOLS_CLI_OVERWRITE_H_
#define OARLOCK_TOOLS_CLI_OVERWRITE_H_

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock::cli {

// Every file that a --flagfile among the command's words names, and those that they name in turn.
// gflags remembers only the last.
std::vector<std::string> FlagFiles(std::vector<std::string> words);

// Throws if one of `targets` is a file that the command has read, or if two are the same file,
// under whatever names.
void CheckTargets(const std::vector<std::filesystem::path>& targets,
                  const std::set<std::filesystem::path>& read);

// Throws if the file that `flag` names for its report holds a model or binary data. That happens
// when the flag's own value is forgotten, and it takes the next argument.
void CheckReportTarget(std::string_view flag, const std::filesystem::path& target);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_OVERWRITE_H_
