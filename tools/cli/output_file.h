// Declares how the commands write their output files.

#ifndef OARLOCK_TOOLS_CLI_OUTPUT_FILE_H_
#define OARLOCK_TOOLS_CLI_OUTPUT_FILE_H_

#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace oarlock::cli {

// Writes `parts` one after another. A regular file is written whole or not at all, and keeps the
// mode and the owner of the file that it replaces. Symbolic links are followed. A pipe, a device or
// an open descriptor is written to directly.
void WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

// Returns the absolute path that `path` leads to through symbolic links. The file need not exist.
std::filesystem::path FollowLinks(const std::filesystem::path& path);

// Returns whether the path lies in /proc/self/fd, where /dev/stdout and /dev/fd lead. The links
// there stand for open files, which may have no name, and so must not be followed.
bool IsOwnDescriptor(const std::filesystem::path& path);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_OUTPUT_FILE_H_
