// Gives ONNX's definitions of its standard ops. ONNX's own registry builds all six hundred of them
// on first use, which takes longer than a small model needs to load and run, and keeps megabytes.
// Here each is built when a model first needs it.

#ifndef OARLOCK_FRAMEWORK_ONNX_READER_SCHEMAS_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_SCHEMAS_H_

#include <onnx/defs/schema.h>

#include <string>
#include <string_view>
#include <vector>

namespace oarlock::internal {

// This is the opset of the newest release of ONNX. The library that reads the files is older.
inline constexpr int kNewestOpset = 29;

// Says whether the op, at this opset, is one of which the library has no definition that could
// verify a node.
bool IsNewerThanLibrary(std::string_view op_type, int opset);
// Says whether such an op has the attribute.
bool HasLaterAttribute(std::string_view op_type, int opset, std::string_view attribute);

// Returns the definition that the op has at this opset, or null if it has none yet.
const onnx::OpSchema* FindSchema(std::string_view op_type, int opset);

// Returns the sorted names of the standard ops that ONNX's library defines in terms of other ops.
std::vector<std::string> OpsWithFunctionBodies();

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_SCHEMAS_H_
