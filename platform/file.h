#ifndef OARLOCK_PLATFORM_FILE_H_
#define OARLOCK_PLATFORM_FILE_H_

#include <cstdint>
#include <filesystem>
#include <fstream>

namespace oarlock::internal {

struct InputFile {
  std::ifstream stream;
  int64_t size = 0;

  // Throws if the file has fewer bytes left.
  void Read(void* into, int64_t bytes);
};

// Throws, with the system's reason, unless `path` is a regular file that can be read.
InputFile OpenFile(const std::filesystem::path& path);

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_FILE_H_
