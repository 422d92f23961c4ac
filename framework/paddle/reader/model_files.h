// Recognises a Paddle model, and finds its files.

#ifndef OARLOCK_FRAMEWORK_PADDLE_READER_MODEL_FILES_H_
#define OARLOCK_FRAMEWORK_PADDLE_READER_MODEL_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace oarlock::internal::paddle {

enum class Format : uint8_t { kOther, kJson, kLegacy };

// This much of a file is enough to tell its format.
inline constexpr int64_t kFormatBytes = 4096;

Format FormatOf(std::string_view head);

// Gives kOther for anything but a regular file, since a pipe can be read only once.
Format FormatOfFile(const std::filesystem::path& path);

// Returns the model in a folder. Throws if that has none, or several.
std::filesystem::path ModelInFolder(const std::filesystem::path& folder);

std::filesystem::path ParametersOf(const std::filesystem::path& model);

}  // namespace oarlock::internal::paddle

#endif  // OARLOCK_FRAMEWORK_PADDLE_READER_MODEL_FILES_H_
