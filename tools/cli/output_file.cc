#include "oarlock/tools/cli/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "oarlock/platform/error.h"

namespace oarlock::cli {

void WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> parts) {
  const std::filesystem::path partial = internal::StrCat(path.string(), ".partial", getpid());
  std::ofstream file(partial, std::ios::binary);
  for (const std::string_view part : parts) file << part;
  file.close();
  std::error_code error(file ? 0 : (errno != 0 ? errno : EIO), std::generic_category());
  if (!error) std::filesystem::rename(partial, path, error);
  std::error_code ignored;
  std::filesystem::remove(partial, ignored);
  OARLOCK_ENFORCE(!error, "cannot write ", internal::Quoted(path.string()), ": ", error.message());
}

}  // namespace oarlock::cli
