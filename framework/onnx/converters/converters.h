// The table of converters, which turn ONNX's ops into Oarlock's, and the helpers that they share.
// The converters handle every difference between opsets, so no other code has to.

#ifndef OARLOCK_FRAMEWORK_ONNX_CONVERTERS_CONVERTERS_H_
#define OARLOCK_FRAMEWORK_ONNX_CONVERTERS_CONVERTERS_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/framework/onnx/converters/node.h"

namespace oarlock::internal {

// Returns the converter of an op, or null if it has none. The name starts with the op's domain,
// unless that is the standard one.
Converter FindConverter(std::string_view op_type);

// Returns a feature that the node uses and its converter lacks, or "" if there is none. It finds
// only those that do not depend on the inputs, so the import can report them.
std::string UnsupportedFeatureOf(const NodeDef& node);

// Maps op names to converters. Each of the functions below returns those of one source file.
using Converters = std::map<std::string_view, Converter>;
Converters AttentionConverters();
Converters ControlConverters();
Converters GeneratorConverters();
Converters MicrosoftAttentionConverters();
Converters MicrosoftFusedConverters();
Converters SequenceConverters();
Converters SignalConverters();
Converters StatefulConverters();
Converters StorageConverters();
Converters VisionConverters();
Converters LossConverters();
Converters MathConverters();
Converters MicrosoftQuantizedConverters();
Converters NetworkConverters();
Converters NormConverters();
Converters QuantizedConverters();
Converters RecurrentConverters();
Converters ReduceConverters();
Converters ShapeConverters();
Converters IndexConverters();
Value ConvertEinsum(ImportedNode& n);

// Returns a node of an ONNX op at the newest opset, with `inputs` and `outputs` that are numbered.
NodeDef NewestNode(std::string_view op_type, size_t inputs, size_t outputs,
                   AttributeMap attributes);

// Adds what a node of another op would become, at the newest opset. It has one output.
Value ConvertAs(ImportedNode& n, std::string_view op_type, const std::vector<Value>& inputs,
                AttributeMap attributes = {});

// Adds the nodes of the subgraph in an attribute, and returns its outputs.
std::vector<Value> InlineSubgraph(ImportedNode& n, const std::string& attribute,
                                  std::vector<Value> inputs);

// Converts a node to the op T, with default attributes and the node's inputs as they are.
template <class T>
Value Plain(ImportedNode& n) {
  return n(T{}, n.given());
}

// Wraps a converter that does its arithmetic in several ops. See ImportedNode::InF32.
template <Converter convert>
Value InF32(ImportedNode& n) {
  return n.InF32(convert);
}

// Returns `op` with those of the node's attributes that it has a field for. `renamed` maps ONNX's
// names to Oarlock's where they differ. An empty string counts as not given.
Op WithAttributes(const ImportedNode& n, const Op& op,
                  const std::map<std::string_view, std::string_view>& renamed = {});

// Returns a Conv, a ConvTranspose or a pooling op with the node's window attributes.
Op WithWindow(const ImportedNode& n, const Op& op);

struct Window;

// Returns the sum of x in each position of a window.
Value WindowSums(ImportedNode& n, const Window& w, Value x);

// Returns x with zeros where `mask` is true, or x itself if there is no mask.
Value ZeroMasked(ImportedNode& n, std::optional<Value> mask, Value x);

// Returns x + input number `input`, or x if that was left out.
Value PlusOptional(ImportedNode& n, Value x, size_t input);

// Returns the dtype that an attribute names, or `fallback` if the node lacks it or it is 0.
DType DTypeAttribute(const ImportedNode& n, std::string_view attribute, DType fallback);

// Returns x with its axis `from` in the place `to`.
Value MoveAxis(ImportedNode& n, Value x, int64_t from, int64_t to);

// Cuts input 0 into parts of these sizes along an axis, and makes them the outputs.
Value SetParts(ImportedNode& n, int axis, const std::vector<int64_t>& sizes);

// Cuts x to a length along an axis, or fills it up with zeros.
Value WithLength(ImportedNode& n, Value x, int64_t axis, int64_t length);

inline bool IsUnsigned(DType dtype) { return ToString(dtype).starts_with('u'); }

// Returns x * factor in the dtype of x, which may be a float or an integer.
Value Times(ImportedNode& n, Value x, double factor);

// Returns a divisor that scales values so that their squares neither overflow nor underflow. That
// is `largest`, their largest magnitude, or 1 where that is 0 or not finite.
Value SafeDivisor(ImportedNode& n, Value largest);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_CONVERTERS_CONVERTERS_H_
