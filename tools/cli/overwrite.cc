#include "oarlock/tools/cli/overwrite.h"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <regex>
#include <string>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/platform/file.h"
#include "oarlock/tools/cli/output_file.h"

namespace oarlock::cli {
namespace {

namespace fs = std::filesystem;
using internal::Quoted;

// This finds a damaged model too. A binary one has control characters from its first fields on.
bool LooksLikeModel(const fs::path& path) {
  internal::InputFile file = internal::OpenFile(path);
  const std::string start = internal::ReadUpTo(file.stream, 4096);
  static const std::regex kText(R"(\b(ir_version|opset_import)\s{0,20}:|^version https://git-lfs)");
  return std::regex_search(start, kText) || std::ranges::any_of(start, [](unsigned char c) {
           return c < ' ' && std::isspace(c) == 0;
         });
}

bool IsModel(const fs::path& path) try {
  if (path.extension().string().starts_with(".onnx")) return true;
  ImportOnnx(path);
  return true;
} catch (const Error& error) {
  return error.code() != ErrorCode::kInvalidArgument;
}

}  // namespace

std::vector<std::string> FlagFiles(std::vector<std::string> words) {
  std::vector<std::string> files;
  // The lines of each file join the words.
  for (size_t i = 0; i < words.size(); ++i) {
    std::string_view word = words[i];
    word.remove_prefix(std::min(word.find_first_not_of(" \t-"), word.size()));
    if (word != "flagfile" && !word.starts_with("flagfile=")) continue;
    const std::string list(
        word == "flagfile" ? words[std::min(i + 1, words.size() - 1)]
                           : word.substr(word.find('=') + 1, word.find('\r') - word.find('=') - 1));
    for (const std::string& name : internal::Split(list, ',')) {
      std::error_code ignored;
      // A pipe can be read only once, and that is left to gflags.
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
  // What the shell has opened for us is written to, and never replaced.
  if (IsOwnDescriptor(FollowLinks(target))) return;
  OARLOCK_ENFORCE(!LooksLikeModel(target) && !IsModel(target), "will not write ",
                  Quoted(target.string()), ": it holds a model or binary data. ", flag,
                  " takes the file for its report, as in ", "'oarlock explain MODEL ", flag,
                  "=FILE'");
}

}  // namespace oarlock::cli
