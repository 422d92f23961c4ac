// Writes output files atomically, by renaming a temporary file over the target.

#include "oarlock/tools/cli/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <iostream>
#include <random>
#include <string>
#include <system_error>
#include <utility>

#include "oarlock/platform/error.h"

namespace oarlock::cli {
namespace {

namespace fs = std::filesystem;
using Parts = std::initializer_list<std::string_view>;

// Returns the result of a system call, or throws errno if the result is negative.
template <class T>
T Checked(T result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

// Owns an open file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int opened) : number_(Checked(opened)) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  // Gives this file the owner, the group and the mode of `old`, as far as the process is allowed
  // to.
  void CopyPermissions(const struct stat& old) const {
    // Only root may change a file's owner, so the second call tries the group alone. If the group
    // cannot be kept either, its permissions are dropped rather than granted to another group.
    const bool same_group =
        fchown(number_, old.st_uid, old.st_gid) == 0 || fchown(number_, -1, old.st_gid) == 0;
    // A failure is ignored: it means that the file system has no modes, so there is none to keep.
    fchmod(number_, old.st_mode & (S_IRWXU | (same_group ? S_IRWXG : 0) | S_IRWXO));
  }

  void WriteAndClose(Parts parts) {
    for (std::string_view part : parts) {
      while (!part.empty()) part.remove_prefix(Checked(write(number_, part.data(), part.size())));
    }
    Checked(close(std::exchange(number_, -1)));
  }

 private:
  int number_;
};

// Writes a temporary file beside `path`, and renames it to `path`. `old` describes the file that is
// being replaced, and is null if there is none.
void Replace(const fs::path& path, const struct stat* old, Parts parts) {
  const fs::path partial =
      path.parent_path() / internal::StrCat("oarlock", std::random_device()(), ".partial");
  Descriptor file(
      open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old != nullptr ? 0600 : 0666));
  try {
    if (old != nullptr) file.CopyPermissions(*old);
    file.WriteAndClose(parts);
    fs::rename(partial, path);
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
}

}  // namespace

bool IsOwnDescriptor(const fs::path& path) {
  std::error_code ignored;
  return fs::equivalent(path.parent_path(), "/proc/self/fd", ignored);
}

fs::path FollowLinks(const fs::path& path) {
  // This is Linux's own limit. A loop of links is reported later, when the file is opened.
  constexpr int kMaxLinks = 40;
  fs::path at = fs::absolute(path);
  std::error_code error;
  for (int i = 0; i < kMaxLinks && fs::is_symlink(at, error) && !IsOwnDescriptor(at); ++i)
    at = at.parent_path() / fs::read_symlink(at);
  const fs::path folder = fs::canonical(at.parent_path(), error);
  return error ? at : folder / at.filename();
}

void WriteFile(const fs::path& path, Parts parts) try {
  const fs::path target = FollowLinks(path);
  struct stat old{};
  std::cout.flush();  // The target may be the standard output, so earlier text must go first.
  if (const int result = stat(target.c_str(), &old); result != 0) {
    if (errno != ENOENT) Checked(result);
    Replace(target, nullptr, parts);
  } else if (!S_ISDIR(old.st_mode) && IsOwnDescriptor(target)) {
    Descriptor(dup(std::stoi(target.filename()))).WriteAndClose(parts);
  } else if (S_ISREG(old.st_mode)) {
    Replace(target, &old, parts);
  } else {
    Descriptor(open(target.c_str(), O_WRONLY | O_CLOEXEC)).WriteAndClose(parts);
  }
} catch (const std::system_error& error) {
  Fail(ErrorCode::kInvalidArgument, "cannot write ", internal::Quoted(path.string()), ": ",
       error.code().message());
}

}  // namespace oarlock::cli
