// What a host adds to the ONNX importer: its own ops, and converters for any node.

#ifndef OARLOCK_FRAMEWORK_ONNX_EXTENSIONS_H_
#define OARLOCK_FRAMEWORK_ONNX_EXTENSIONS_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"

namespace oarlock {

// One node of a model, as a host's converter sees it.
struct OnnxCall {
  int opset;  // This is the version of the node's domain, or 0 if the model names none.
  // A list of strings is joined with commas. Attributes that the node leaves out have no entry.
  const AttributeMap& attributes;
  const Tensor& tensor;                      // It is defined if the node has a tensor attribute.
  std::vector<std::optional<Value>> inputs;  // An optional input that was left out has no value.
  int num_outputs;
};

// Adds the ops that compute a node, and returns at least its `num_outputs` results. It runs as an
// op's Lower does: once the shapes are known, and again when they change.
using OnnxConverter = std::function<std::vector<Value>(const OnnxCall&, LowerBuilder&)>;

// A node of ONNX's own domain is named by its op, such as "Relu". Any other is named by its domain,
// a dot and its op, such as "com.acme.Cube". A converter comes first, then an op of that name, and
// only then a function in the model's file or Oarlock's own converter.
struct OnnxExtensions {
  // A node becomes the op that has its name here, with the node's attributes. If this is null, the
  // ops are those of OARLOCK_REGISTER_OP.
  std::shared_ptr<const Registry> registry;
  std::map<std::string, OnnxConverter> converters;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_ONNX_EXTENSIONS_H_
