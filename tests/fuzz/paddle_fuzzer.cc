// Fuzzes Paddle's importer. An input is a model in either format, a separator, and its parameters.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string_view>

#include "oarlock/framework/paddle/import.h"
#include "oarlock/tests/fuzz/run_model.h"

namespace {

struct Folder {
  Folder() { std::filesystem::create_directories(path); }
  ~Folder() { std::filesystem::remove_all(path); }
  std::filesystem::path path =
      std::filesystem::temp_directory_path() / oarlock::internal::StrCat("oarlock-fuzz-", getpid());
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace oarlock;
  constexpr std::string_view kSeparator = "PARAMETERS";
  static const Folder folder;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view model = input.substr(0, input.find(kSeparator));
  std::ofstream(folder.path / "model") << model;
  std::ofstream(folder.path / "model.pdiparams")
      << input.substr(std::min(size, model.size() + kSeparator.size()));
  const Options options = test::FuzzOptions(size);
  test::RunModel(ImportPaddle(folder.path / "model", options), options);
  return 0;
} catch (const oarlock::Error& error) {
  if (error.code() == oarlock::ErrorCode::kInternal) throw;
  return 0;
}
