// An ONNX model once it has been read and checked, with no protobuf in it.
#ifndef OARLOCK_FRAMEWORK_ONNX_READER_MODEL_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_MODEL_H_

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "oarlock/framework/core/op.h"

namespace oarlock::internal {

class OnnxNode;
struct GraphDef;

// Adds what stands for a node, and returns its first output.
using Converter = Value (*)(OnnxNode&);

struct NodeDef {
  std::string op_type;
  int opset = 0;
  std::vector<std::string> inputs;    // "" is one that was left out.
  std::vector<std::string> captures;  // What its graphs read from outside.
  std::vector<std::string> outputs;   // "" is one that is not wanted.
  AttributeMap attributes;            // A list of strings is one string, with commas.
  Tensor tensor;                      // An attribute of that type.
  std::map<std::string, std::shared_ptr<const GraphDef>> graphs;

  // One of these says what it does.
  Converter convert = nullptr;
  std::shared_ptr<const GraphDef> function;
};

// The main graph, a branch, or the body of a function.
struct GraphDef {
  std::vector<std::string> inputs;
  std::vector<std::string> captures;
  std::vector<std::pair<std::string, Tensor>> constants;
  std::vector<std::shared_ptr<const NodeDef>> nodes;  // Each after those that it reads.
  std::vector<std::string> outputs;
  // With every function written out.
  int64_t size = 0;
  int depth = 0;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_MODEL_H_
