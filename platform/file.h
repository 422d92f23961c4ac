// Opens and reads input files and pipes, with errors that tell the user what is wrong.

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

// A regular file or a pipe that is open for binary reading.
struct InputFile {
  std::ifstream stream;
  // The size in bytes. It is unset for a pipe, which can be read only once, from start to end.
  std::optional<int64_t> size;

  // Reads exactly `bytes` bytes. Throws if the file has fewer left.
  void Read(void* into, int64_t bytes);
};

// Throws, with the system's reason, unless `path` is a regular file or a pipe that can be read.
InputFile OpenFile(const std::filesystem::path& path);

// Reads the next `bytes` bytes, or fewer if the stream ends first.
std::string ReadUpTo(std::istream& stream, int64_t bytes);

// Throws if `head`, the start of a file, is the text pointer that Git LFS leaves in place of a file
// that it has not fetched. `what` names the file in the message.
void RefuseLfsPointer(std::string_view head, std::string_view what = "the file");

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_FILE_H_
