// Recognises Paddle's formats by their content.

#include "oarlock/framework/paddle/reader/model_files.h"

#include <map>
#include <string>
#include <vector>

#include "oarlock/platform/error.h"
#include "oarlock/platform/file.h"

namespace oarlock::internal::paddle {

namespace fs = std::filesystem;

Format FormatOf(std::string_view head) {
  using std::literals::string_view_literals::operator""sv;
  head = head.substr(0, kFormatBytes);
  // The first block follows its length. It has the index 0 and the parent -1.
  constexpr std::string_view kFirstBlock = "\x08\0\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"sv;
  if (head.starts_with('\n') && head.find(kFirstBlock) <= 6) return Format::kLegacy;
  const size_t first = head.find_first_not_of("\xef\xbb\xbf \t\r\n");
  const bool is_object = first < head.size() && head[first] == '{';
  return is_object && head.find("\"base_code\"") < head.size() ? Format::kJson : Format::kOther;
}

Format FormatOfFile(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return Format::kOther;
  std::ifstream file(path, std::ios::binary);
  return FormatOf(ReadUpTo(file, kFormatBytes));
}

fs::path ModelInFolder(const fs::path& folder) {
  std::map<std::string, fs::path> models;  // A model may be there in both formats, under one stem.
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path& path = entry->path();
    const Format format = FormatOfFile(path);
    // The ._ files that macOS leaves beside others are no models.
    const bool is_named =
        path.extension() == ".pdmodel" && !path.filename().string().starts_with("._");
    if (format == Format::kJson) models[path.stem()] = path;
    if (format == Format::kLegacy || is_named) models.emplace(path.stem(), path);
  }
  OARLOCK_ENFORCE(!error, "the folder cannot be read: ", error.message());
  OARLOCK_ENFORCE(!models.empty(),
                  "it is a folder, and has no Paddle model in a .json or .pdmodel file");
  std::vector<std::string> names;
  names.reserve(models.size());
  for (const auto& [stem, path] : models) names.push_back(Quoted(path.filename().string()));
  OARLOCK_ENFORCE(models.size() == 1, "the folder has several models, so name one of ",
                  Join(names));
  return models.begin()->second;
}

fs::path ParametersOf(const fs::path& model) {
  // Paddle 1 used fixed names.
  if (model.filename() == "__model__") return model.parent_path() / "__params__";
  return fs::path(model).replace_extension(".pdiparams");
}

}  // namespace oarlock::internal::paddle
