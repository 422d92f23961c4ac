#ifndef OARLOCK_PLATFORM_FILE_H_
#define OARLOCK_PLATFORM_FILE_H_

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <istream>
#include <optional>
#include <string>
#include <string_view>

namespace oarlock::internal {

struct InputFile {
  std::ifstream stream;
  // Unset for a pipe, which can be read only once, from start to end.
  std::optional<int64_t> size;

  // Throws if the file has fewer bytes left.
  void Read(void* into, int64_t bytes);
};

// Throws, with the system's reason, unless `path` is a regular file or a pipe that can be read.
InputFile OpenFile(const std::filesystem::path& path);

// The next bytes, which are fewer only if the stream ends.
std::string ReadUpTo(std::istream& stream, int64_t bytes);

// Throws if a file that starts with `head` is the pointer that Git LFS leaves in place of a file.
// The message starts with `what`.
void RefuseLfsPointer(std::string_view head, std::string_view what = "the file");

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_FILE_H_
