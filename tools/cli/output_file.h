#ifndef OARLOCK_TOOLS_CLI_OUTPUT_FILE_H_
#define OARLOCK_TOOLS_CLI_OUTPUT_FILE_H_

#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace oarlock::cli {

// The file appears whole or not at all.
void WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_OUTPUT_FILE_H_
