// Converts ONNX Runtime's nodes to a model that Oarlock can load.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_

#include <onnxruntime_cxx_api.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::ort {

// Returns DLPack's form of an element type, or nothing if Oarlock lacks the type.
std::optional<DLDataType> DlpackType(ONNXTensorElementDataType type);

// Returns a serialised ONNX model of these nodes, with `inputs` and `outputs` in the given order.
// Any other values that the nodes read are constants, which Compile adds.
std::string ModelOf(const std::vector<Ort::ConstNode>& nodes,
                    const std::vector<Ort::ConstValueInfo>& inputs,
                    const std::vector<Ort::ConstValueInfo>& outputs);

using Constants = std::map<std::string, Ort::ConstValue>;

// Creates a session from a model that ModelOf has made, with copies of its constants.
handles::Owned<oarlock_session> Compile(const oarlock_context* context, std::string model,
                                        const Constants& constants);

// Returns why Oarlock will not run the node, or "" if it will.
std::string WhyUnclaimed(const oarlock_context* context, const Ort::ConstNode& node);

Ort::ConstValue ConstantOf(const Ort::ConstValueInfo& value);

// Returns the size of a constant in bytes, or 0 if the value is not a constant.
size_t ConstantBytes(const Ort::ConstValueInfo& value);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_
