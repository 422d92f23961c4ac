#ifndef OARLOCK_TOOLS_CLI_OUTPUT_FILE_H_
#define OARLOCK_TOOLS_CLI_OUTPUT_FILE_H_

#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace oarlock::cli {

// A regular file appears whole or not at all, and keeps the mode and the owner of the one that it
// replaces. Symbolic links are followed. A pipe, a device or an open descriptor is written to.
void WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

// The absolute path that the links in `path` lead to. The file need not exist.
std::filesystem::path FollowLinks(const std::filesystem::path& path);

// Whether the path lies in /proc/self/fd, where /dev/stdout and /dev/fd lead. The links there stand
// for open files, which may have no name.
bool IsOwnDescriptor(const std::filesystem::path& path);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_OUTPUT_FILE_H_
