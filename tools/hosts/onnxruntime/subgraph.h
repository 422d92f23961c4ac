// Converts ONNX Runtime's nodes to a model that Oarlock can load.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_

#include <onnxruntime_cxx_api.h>

#include <map>
#include <string>
#include <vector>

#include "oarlock/tools/hosts/onnxruntime/values.h"

namespace oarlock::ort {

// Gives some inputs of a model their dims, with -1 for one that is open.
using Shapes = std::map<std::string, std::vector<int64_t>>;

// A serialised ONNX model. Its weights are inputs, so that they need not pass through protobuf.
struct Model {
  std::string bytes;
  // These are the last inputs. They stand for the large constants of subgraphs.
  std::map<std::string, Ort::ConstValue> hoisted;
};

// Returns the model of these nodes. `inputs` must have all that they read from outside. `graph`
// gives the opset, and may be any graph of their model. A name in `shapes` that `inputs` lacks
// becomes one more input of floats, after those. Throws for a node that it cannot write.
Model ModelOf(const Ort::ConstGraph& graph, const std::vector<Ort::ConstNode>& nodes,
              const Values& inputs, const Values& outputs, const Shapes& shapes = {});

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUBGRAPH_H_
