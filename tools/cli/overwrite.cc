#include "oarlock/tools/cli/overwrite.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/platform/file.h"
#include "oarlock/tools/cli/output_file.h"

namespace oarlock::cli {
namespace {

namespace fs = std::filesystem;
using internal::Quoted;

// A binary model has control characters from its first fields on, even if it is damaged.
bool IsBinary(const fs::path& path) {
  internal::InputFile file = internal::OpenFile(path);
  std::string start(4096, '\0');
  start.resize(file.stream.read(start.data(), std::ssize(start)).gcount());
  return std::ranges::any_of(start,
                             [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; });
}

bool IsModel(const fs::path& path) try {
  if (path.extension().string().starts_with(".onnx")) return true;
  ImportOnnx(path);
  return true;
} catch (const Error& error) {
  return error.code() != ErrorCode::kInvalidArgument;
}

}  // namespace

void CheckTargets(const std::vector<fs::path>& targets, const std::set<fs::path>& read) {
  std::set<fs::path> written;
  for (const fs::path& target : targets) {
    std::error_code ignored;
    const fs::file_status status = fs::status(target, ignored);
    // A pipe or a device loses nothing.
    if (fs::exists(status) && !fs::is_regular_file(status)) continue;
    for (const fs::path& source : read) {
      OARLOCK_ENFORCE(!fs::equivalent(target, source, ignored), "will not write ",
                      Quoted(target.string()), ": this command reads that file as ",
                      Quoted(source.string()));
    }
    OARLOCK_ENFORCE(written.insert(FollowLinks(target)).second, "will not write ",
                    Quoted(target.string()), ": two results would go to that file");
  }
}

void CheckReportTarget(std::string_view flag, const fs::path& target) {
  std::error_code ignored;
  if (!fs::is_regular_file(target, ignored) || fs::is_empty(target, ignored)) return;
  OARLOCK_ENFORCE(!IsBinary(target) && !IsModel(target), "will not write ", Quoted(target.string()),
                  ": it holds a model or binary data. ", flag,
                  " takes the file for its report, as in ", "'oarlock explain MODEL ", flag,
                  "=FILE'");
}

}  // namespace oarlock::cli
