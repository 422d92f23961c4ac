// Reads the provider's options from those of an ONNX Runtime session.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_OPTIONS_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_OPTIONS_H_

#include <onnxruntime_cxx_api.h>

#include <map>
#include <string>

#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::ort {

inline constexpr const char* kName = "OarlockExecutionProvider";

// Creates a context with the provider's options, and with the libraries of its option "op_library".
handles::Owned<oarlock_context> ContextFor(const OrtSessionOptions* session);

// Returns whether the provider's option "claim" is "all", and not its default, "faster".
bool ClaimsAll(const OrtSessionOptions* session);

// Tells which constants of a model the session's options replace, by AddInitializer.
class ReplacedConstants {
 public:
  explicit ReplacedConstants(const OrtSessionOptions* session);
  bool Contains(const std::string& name);

 private:
  Ort::SessionOptions copy_;
  float zero_ = 0;
  Ort::Value filler_{nullptr};
  std::map<std::string, bool> known_;
};

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_OPTIONS_H_
