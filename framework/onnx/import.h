#ifndef OARLOCK_FRAMEWORK_ONNX_IMPORT_H_
#define OARLOCK_FRAMEWORK_ONNX_IMPORT_H_

#include <string>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/graph/program.h"

namespace oarlock {

// Reads an ONNX model, binary or in ONNX's text syntax. Throws kInvalidArgument if it is damaged,
// and kUnsupported, listing all that is missing, if the registry cannot run it.
Program ImportOnnx(const std::string& path, const Registry& registry);

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_ONNX_IMPORT_H_
