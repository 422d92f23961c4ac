#include "oarlock/tools/hosts/onnxruntime/options.h"

#include <absl/strings/str_split.h>
#include <stdexcept>

#include <cstdlib>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/tools/hosts/onnxruntime/threads.h"

namespace oarlock::ort {
namespace {

std::map<std::string, std::string> ProviderOptions(const OrtSessionOptions* session) {
  // ONNX Runtime keeps a provider's options among the session's, under a prefix.
  constexpr std::string_view kPrefix = "ep.oarlockexecutionprovider.";
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  std::map<std::string, std::string> options;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kPrefix)) options[key.substr(kPrefix.size())] = value;
  }
  return options;
}

}  // namespace

bool ClaimsAll(const OrtSessionOptions* session) {
  const std::string claim = ProviderOptions(session).try_emplace("claim", "faster").first->second;
  if (claim != "all" && claim != "faster")
    throw std::runtime_error("claim is '" + claim + "'; use all or faster");
  return claim == "all";
}

ReplacedConstants::ReplacedConstants(const OrtSessionOptions* session)
    : copy_(Ort::ConstSessionOptions(session).Clone()),
      filler_(Ort::Value::CreateTensor(
          Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault), &zero_, 1, nullptr,
          0)) {}

// The names cannot be listed, but the options refuse to take one of them again.
bool ReplacedConstants::Contains(const std::string& name) {
  const auto [entry, is_new] = known_.emplace(name, false);
  if (is_new)
    entry->second = !Ort::Status(Ort::GetApi().AddInitializer(copy_, name.c_str(), filler_)).IsOK();
  return entry->second;
}

handles::Owned<oarlock_context> ContextFor(const OrtSessionOptions* session) {
  std::map<std::string, std::string> options = ProviderOptions(session);
  options.erase("claim");
  // ONNX Runtime does not limit the size of a tensor, so by default the plugin does not either.
  if (std::getenv("FLAGS_max_tensor_bytes") == nullptr)
    options.emplace("max_tensor_bytes", std::to_string(int64_t{1} << 47));
  const std::vector<std::string> libraries =
      absl::StrSplit(options["op_library"], ',', absl::SkipEmpty());
  options.erase("op_library");
  return handles::MakeContext(options, IntraOpPool(), libraries);
}

}  // namespace oarlock::ort
