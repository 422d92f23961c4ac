// A model after it has been read and checked, from ONNX's format or from Paddle's. These structs
// hold no protobuf types, so the converters compile without ONNX's headers.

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

class ImportedNode;
struct GraphDef;

// Adds the ops that compute a node, and returns its first output.
using Converter = Value (*)(ImportedNode&);

// The reader gives these attributes to nodes. An Optional that declares its type gets its element
// type and, if that is a sequence, a flag. A SequenceMap gets a list with 1 for each input that is
// a sequence, and 0 for each other.
inline constexpr std::string_view kHeldType = "__type";
inline constexpr std::string_view kHoldsSequence = "__sequence";
inline constexpr std::string_view kSequenceInputs = "__sequences";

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

  // It is set if input 0 is a constant of 4-bit integers with two in each byte along its last axis.
  // Its dtype is then u8 or i8, by its sign. Only weights that are read by nothing but the ops that
  // dequantize stay in that form.
  bool has_paired_weights = false;

  // It is set for an op of another format. Those of ONNX are found by `op_type`.
  Converter converter = nullptr;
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
