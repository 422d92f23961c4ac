// From a GraphDef to ops. Each node becomes one op that runs the node's converter as its lowering,
// so that a converter knows the types of its inputs.
#ifndef OARLOCK_FRAMEWORK_ONNX_CONVERTERS_WALK_H_
#define OARLOCK_FRAMEWORK_ONNX_CONVERTERS_WALK_H_

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "oarlock/framework/onnx/reader/model.h"

namespace oarlock::internal {

// A function's input that the call left out is unset.
using Scope = std::unordered_map<std::string, std::optional<Value>>;

// Throws unless the name has a value.
Value Require(const Scope& scope, const std::string& name);

class GraphSink {
 public:
  virtual Value Constant(const Tensor& tensor, const std::string& name) = 0;
  virtual std::vector<Value> Add(const Op& op, std::vector<Value> inputs,
                                 const std::vector<std::string>& names) = 0;

 protected:
  ~GraphSink() = default;
};

// Adds the graph's constants and nodes, with its functions written out. `scope` holds its inputs
// and captures, and gains its values. Their names in the sink start with `prefix`.
void Walk(const GraphDef& graph, Scope& scope, GraphSink& sink, const std::string& prefix = "");

// The same within a lowering.
void Walk(const GraphDef& graph, Scope& scope, LowerBuilder& b);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_CONVERTERS_WALK_H_
