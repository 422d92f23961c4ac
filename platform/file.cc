#include "oarlock/platform/file.h"

#include <system_error>

#include "oarlock/platform/error.h"

namespace oarlock::internal {

void InputFile::Read(void* into, int64_t bytes) {
  OARLOCK_ENFORCE(stream.read(static_cast<char*>(into), bytes).good(), "the file is cut off");
}

InputFile OpenFile(const std::filesystem::path& path) {
  std::error_code error;
  InputFile file{.size = static_cast<int64_t>(std::filesystem::file_size(path, error))};
  if (!error) {
    file.stream.open(path, std::ios::binary);
    if (!file.stream) error.assign(errno, std::generic_category());
  }
  OARLOCK_ENFORCE(!error, "cannot read ", Quoted(path.string()), ": ", error.message());
  return file;
}

}  // namespace oarlock::internal
