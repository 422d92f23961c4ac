// Converts ONNX Runtime's nodes to a model that Oarlock can load.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_

#include <onnxruntime_cxx_api.h>

#include <map>
#include <string>
#include <vector>

#include "oarlock/tools/hosts/onnxruntime/values.h"

namespace oarlock::ort {

// A serialised ONNX model. Its weights are inputs, so that they need not pass through protobuf.
struct Model {
  std::string bytes;
  // These are the last inputs. They stand for the large constants of subgraphs.
  std::map<std::string, Ort::ConstValue> hoisted;
};

// Returns the model of these nodes. `inputs` must have all that they read from outside. `graph` gives the opset, and may be any graph of their model. Throws for a node that it cannot write.
Model ModelOf(const Ort::ConstGraph& graph, const std::vector<Ort::ConstNode>& nodes, const Values& inputs, const Values& outputs);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_
