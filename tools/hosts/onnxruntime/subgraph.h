// From ONNX Runtime's nodes to a model that Oarlock loads.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_

#include <onnxruntime_cxx_api.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::ort {

// Unset for a type that Oarlock lacks.
std::optional<DLDataType> DlpackType(ONNXTensorElementDataType type);

// An ONNX model of these nodes, which takes `inputs` and gives `outputs`, in order. It still lacks
// the other values that they read, which are constants.
std::string ModelOf(const std::vector<Ort::ConstNode>& nodes,
                    const std::vector<Ort::ConstValueInfo>& inputs,
                    const std::vector<Ort::ConstValueInfo>& outputs);

using Constants = std::map<std::string, Ort::ConstValue>;

// A session of such a model, with copies of its constants.
handles::Owned<oarlock_session> Compile(const oarlock_context* context, std::string model,
                                        const Constants& constants);

// Why Oarlock cannot run the node, or "".
std::string Refusal(const oarlock_context* context, const Ort::ConstNode& node);

Ort::ConstValue ConstantOf(const Ort::ConstValueInfo& value);

// The size of a constant, and else 0.
size_t ConstantBytes(const Ort::ConstValueInfo& value);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_
