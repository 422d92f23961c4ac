// Implements the helpers that open and read input files.

#include "oarlock/platform/file.h"

#include <system_error>

#include "oarlock/platform/error.h"

namespace oarlock::internal {

void InputFile::Read(void* into, int64_t bytes) {
  OARLOCK_ENFORCE(stream.read(static_cast<char*>(into), bytes).good(), "the file is cut off");
}

InputFile OpenFile(const std::filesystem::path& path) {
  std::error_code error;
  InputFile file;
  if (!std::filesystem::is_fifo(path, error))
    file.size = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (!error) {
    file.stream.open(path, std::ios::binary);
    if (!file.stream) error.assign(errno, std::generic_category());
  }
  OARLOCK_ENFORCE(!error, "cannot read ", Quoted(path.string()), ": ", error.message());
  return file;
}

std::string ReadUpTo(std::istream& stream, int64_t bytes) {
  std::string text(bytes, '\0');
  text.resize(stream.read(text.data(), bytes).gcount());
  return text;
}

void RefuseLfsPointer(std::string_view head, std::string_view what) {
  OARLOCK_ENFORCE(!head.starts_with("version https://git-lfs"), what,
                  " is a Git LFS pointer: run 'git lfs pull'");
}

}  // namespace oarlock::internal
