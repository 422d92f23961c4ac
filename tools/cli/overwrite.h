// Decides which files a command may overwrite. A command checks all of its targets before it writes
// any of them.

#ifndef OARLOCK_TOOLS_CLI_OVERWRITE_H_
#define OARLOCK_TOOLS_CLI_OVERWRITE_H_

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock::cli {

// Returns every file that a --flagfile among the command's arguments names, including nested ones.
// gflags cannot tell us, because it remembers only the last.
std::vector<std::string> FlagFiles(std::vector<std::string> words);

// Throws if one of `targets` is a file that the command has read, or if two targets are the same
// file, under whatever names.
void CheckTargets(const std::vector<std::filesystem::path>& targets,
                  const std::set<std::filesystem::path>& read);

// Throws if the file that `flag` names for its report holds a model or binary data. That happens
// when a user forgets the flag's value, as in `explain --html model.onnx`.
void CheckReportTarget(std::string_view flag, const std::filesystem::path& target);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_OVERWRITE_H_
