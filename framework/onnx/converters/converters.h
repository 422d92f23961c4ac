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
Value ConvertEinsum(OnnxNode& n);

// Adds what a node of another op would become, at the newest opset. It has one output.
Value ConvertAs(OnnxNode& n, std::string_view op_type, const std::vector<Value>& inputs,
                AttributeMap attributes = {});

// Adds the nodes of the subgraph in an attribute, and returns its outputs.
std::vector<Value> InlineSubgraph(OnnxNode& n, const std::string& attribute,
                                  std::vector<Value> inputs);

// Converts a node to the op T, with default attributes and the node's inputs as they are.
template <class T>
Value Plain(OnnxNode& n) {
  return n(T{}, n.given());
}

// Wraps a converter that does its arithmetic in several ops. See OnnxNode::InF32.
template <Converter convert>
Value InF32(OnnxNode& n) {
  return n.InF32(convert);
}

// Returns `op` with those of the node's attributes that it has a field for. `renamed` maps ONNX's
// names to Oarlock's where they differ. An empty string counts as not given.
Op WithAttributes(const OnnxNode& n, const Op& op,
                  const std::map<std::string_view, std::string_view>& renamed = {});

// Returns a Conv, a ConvTranspose or a pooling op with the node's window attributes.
Op WithWindow(const OnnxNode& n, const Op& op);

// Returns x with zeros where `mask` is true, or x itself if there is no mask.
Value ZeroMasked(OnnxNode& n, std::optional<Value> mask, Value x);

// Returns x + input number `input`, or x if that was left out.
Value PlusOptional(OnnxNode& n, Value x, size_t input);

// Returns the dtype that an attribute names, or `fallback` if the node lacks it or it is 0.
DType DTypeAttribute(const OnnxNode& n, std::string_view attribute, DType fallback);

// Returns x with its axis `from` in the place `to`.
Value MoveAxis(OnnxNode& n, Value x, int64_t from, int64_t to);

// Cuts x to a length along an axis, or fills it up with zeros.
Value WithLength(OnnxNode& n, Value x, int64_t axis, int64_t length);

inline bool IsUnsigned(DType dtype) { return ToString(dtype).starts_with('u'); }

// Returns x * factor in the dtype of x, which may be a float or an integer.
Value Times(OnnxNode& n, Value x, double factor);

// Returns a divisor that scales values so that their squares neither overflow nor underflow. That
// is `largest`, their largest magnitude, or 1 where that is 0 or not finite.
Value SafeDivisor(OnnxNode& n, Value largest);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_CONVERTERS_CONVERTERS_H_
