// Turns a GraphDef into ops. Each node becomes one placeholder op, whose Lower runs the node's
// converter. Conversion thus waits until the shapes and dtypes of the node's inputs are known.

#ifndef OARLOCK_FRAMEWORK_ONNX_CONVERTERS_EMIT_H_
#define OARLOCK_FRAMEWORK_ONNX_CONVERTERS_EMIT_H_

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "oarlock/framework/onnx/reader/model.h"

namespace oarlock::internal {

// Maps ONNX's names to values. A function input that the call left out maps to nothing.
using Scope = std::unordered_map<std::string, std::optional<Value>>;

// Returns the value of a name, or throws if it has none.
Value RequireValue(const Scope& scope, const std::string& name);

using Names = std::vector<std::string>;

// Receives the constants and ops of a graph, with the names of the values that they define. The
// main graph goes into a Program, and a branch of an If into a LowerBuilder.
struct GraphSink {
  std::function<Value(const Tensor&, const std::string& name)> add_constant;
  std::function<std::vector<Value>(const Op&, std::vector<Value> inputs, const Names&)> add_op;
};

// Adds the graph's constants and nodes to `sink`, with function calls inlined. `scope` must hold
// the graph's inputs and captures, and gains the values that it defines. The names that the sink
// sees start with `prefix`.
void EmitGraph(const GraphDef& graph, Scope& scope, const GraphSink& sink,
               const std::string& prefix = "");

// Does the same for a Program.
void EmitGraph(const GraphDef& graph, Scope& scope, Program& program);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_CONVERTERS_EMIT_H_
