// Implements the checks that keep a command from overwriting a model or one of its own inputs.

#include "oarlock/tools/cli/overwrite.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <fstream>
#include <regex>
#include <string>

#include "oarlock/framework/paddle/import.h"
#include "oarlock/platform/file.h"
#include "oarlock/tools/cli/output_file.h"

namespace oarlock::cli {
namespace {

namespace fs = std::filesystem;
using internal::Quoted;

// Returns whether the file starts like a model, even one too damaged to import. A text model has
// ONNX's header fields or is a Git LFS pointer. A binary one has control characters from its first
// fields on, as has most other binary data.
bool LooksLikeModel(const fs::path& path) {
  internal::InputFile file = internal::OpenFile(path);
  const std::string start = internal::ReadUpTo(file.stream, 4096);
  static const std::regex kText(R"(\b(ir_version|opset_import)\s{0,20}:|^version https://git-lfs)");
  return std::regex_search(start, kText) || std::ranges::any_of(start, [](unsigned char c) {
           return c < ' ' && !absl::ascii_isspace(c);
         });
}

// Returns whether the file has a model's extension, or the importer accepts it as a model. A model
// that needs something unsupported still counts.
bool IsModel(const fs::path& path) try {
  const std::string extension = path.extension();
  if (extension.starts_with(".onnx") || extension.starts_with(".pd")) return true;
  ImportModel(path);
  return true;
} catch (const Error& error) {
  return error.code() != ErrorCode::kInvalidArgument;
}

}  // namespace

std::vector<std::string> FlagFiles(std::vector<std::string> words) {
  std::vector<std::string> files;
  // A flag file may name further flag files, so its lines are appended to the words being scanned.
  for (size_t i = 0; i < words.size(); ++i) {
    std::string_view word = words[i];
    word.remove_prefix(std::min(word.find_first_not_of(" \t-"), word.size()));
    if (word == "flagfile" && i + 1 < words.size()) {
      word = words[i + 1];
    } else if (!absl::ConsumePrefix(&word, "flagfile=")) {
      continue;
    }
    for (const std::string& name : internal::SplitText(word, ',')) {
      std::error_code ignored;
      // A pipe is skipped: it can be read only once, and gflags has yet to read it.
      if (!fs::is_regular_file(name, ignored) || std::ranges::count(files, name) > 0) continue;
      std::ifstream file(files.emplace_back(name));
      for (std::string line; std::getline(file, line);) words.push_back(line);
    }
  }
  return files;
}

void CheckTargets(const std::vector<fs::path>& targets, const std::set<fs::path>& read) {
  std::set<fs::path> written;
  for (const fs::path& target : targets) {
    std::error_code ignored;
    const fs::file_status status = fs::status(target, ignored);
    // Writing to a pipe or a device destroys no data.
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
  // A file that the shell has opened, such as a redirected /dev/stdout, is never replaced.
  if (IsOwnDescriptor(FollowLinks(target))) return;
  OARLOCK_ENFORCE(!LooksLikeModel(target) && !IsModel(target), "will not write ",
                  Quoted(target.string()), ": it holds a model or binary data. ", flag,
                  " takes the file for its report, as in ", "'oarlock explain MODEL ", flag,
                  "=FILE'");
}

}  // namespace oarlock::cli
