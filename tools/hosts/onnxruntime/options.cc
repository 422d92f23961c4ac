#include "oarlock/tools/hosts/onnxruntime/options.h"

#include <absl/strings/str_split.h>

#include <cstdlib>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/tools/hosts/onnxruntime/threads.h"

namespace oarlock::ort {

handles::Owned<oarlock_context> ContextFor(const OrtSessionOptions* session) {
  // ONNX Runtime keeps a provider's options among the session's, under a prefix.
  constexpr std::string_view kPrefix = "ep.oarlockexecutionprovider.";
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  std::map<std::string, std::string> options;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kPrefix)) options[key.substr(kPrefix.size())] = value;
  }
  // ONNX Runtime does not limit the size of a tensor, so by default the plugin does not either.
  if (std::getenv("FLAGS_max_tensor_bytes") == nullptr)
    options.emplace("max_tensor_bytes", std::to_string(int64_t{1} << 47));
  const std::vector<std::string> libraries =
      absl::StrSplit(options["op_library"], ',', absl::SkipEmpty());
  options.erase("op_library");
  return handles::MakeContext(options, IntraOpPool(), libraries);
}

}  // namespace oarlock::ort
