// Reads the provider's options from those of an ONNX Runtime session.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_OPTIONS_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_OPTIONS_H_

#include <onnxruntime_cxx_api.h>

#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::ort {

inline constexpr const char* kName = "OarlockExecutionProvider";

// Creates a context with the provider's options, and with the libraries of its option "op_library".
handles::Owned<oarlock_context> ContextFor(const OrtSessionOptions* session);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_OPTIONS_H_
