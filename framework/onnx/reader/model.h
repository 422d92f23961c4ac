// An ONNX model after it has been read and checked. These structs hold no protobuf types, so the
// converters compile without ONNX's headers.

#ifndef OARLOCK_FRAMEWORK_ONNX_READER_MODEL_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_MODEL_H_

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "oarlock/framework/graph/program.h"
#include "oarlock/framework/onnx/extensions.h"

namespace oarlock::internal {

struct GraphDef;

// The reader gives this attribute to a node that reads or writes a 4-bit type.
inline constexpr std::string_view kHasFourBits = "__four_bits";

// One node of a graph.
struct NodeDef {
  std::string op_type;
  int opset = 0;
  std::vector<std::string> inputs;    // An empty name is an optional input that was left out.
  std::vector<std::string> captures;  // Its subgraphs read these values from enclosing graphs.
  std::vector<std::string> outputs;   // An empty name is an output that is not wanted.
  AttributeMap attributes;            // A list of strings is joined with commas.
  Tensor tensor;                      // This is the tensor attribute, if there is one.
  // The subgraphs, such as the branches of an If, by attribute name.
  std::map<std::string, std::shared_ptr<const GraphDef>> graphs;

  // These inputs are constants of 4-bit integers, with two in each byte along the last axis. Their
  // dtype is u8 or i8, by their sign. A constant whose last dim is odd has one in each byte
  // instead.
  std::vector<int> paired_inputs;

  // It is set if the host serves the node. `opset` is then the version of the node's own domain.
  OnnxConverter host;
  // The body to inline if the node calls a function. If this is null, the op has a converter.
  std::shared_ptr<const GraphDef> function;

  // The body of a Loop or a Scan becomes a program once, since sessions keep its plans by its
  // address. The key says which of its captures have values.
  mutable std::map<std::vector<bool>, std::shared_ptr<const Program>> bodies;
};

// The main graph, a branch of an If, or the body of a loop or of a function.
struct GraphDef {
  std::vector<std::string> inputs;
  std::vector<std::string> captures;  // The graph reads these values but does not define them.
  std::vector<std::pair<std::string, Tensor>> constants;
  std::vector<std::shared_ptr<const NodeDef>> nodes;  // They are in topological order.
  std::vector<std::string> outputs;
  std::vector<InputSpec> declared;  // These are the types of those outputs that have a usable one.
  // The number of nodes and the depth of nesting, counting subgraphs and with every function call
  // inlined.
  int64_t size = 0;
  int depth = 0;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_MODEL_H_
