// From ONNX's ops to Oarlock's. Every difference between opsets ends in the converters.
#ifndef OARLOCK_FRAMEWORK_ONNX_CONVERTERS_CONVERTERS_H_
#define OARLOCK_FRAMEWORK_ONNX_CONVERTERS_CONVERTERS_H_

#include <map>
#include <string>
#include <string_view>

#include "oarlock/framework/onnx/converters/node.h"

namespace oarlock::internal {

// Null if the op has none.
Converter FindConverter(std::string_view op_type);

// What the node needs that its converter lacks, whatever its inputs are. Else "".
std::string RefusalOf(const NodeDef& node);

// The converters come in families, a file each.
using Converters = std::map<std::string_view, Converter>;
Converters AttentionConverters();
Converters GeneratorConverters();
Converters LossConverters();
Converters MathConverters();
Converters NetworkConverters();
Converters NormConverters();
Converters QuantizedConverters();
Converters RecurrentConverters();
Converters ReduceConverters();
Converters ShapeConverters();
Converters IndexConverters();
Value ConvertEinsum(OnnxNode& n);

// An op that takes the node's inputs as they are.
template <class T>
Value Plain(OnnxNode& n) {
  return n(T{}, n.given());
}

// For a converter that does arithmetic in several ops. See OnnxNode::InF32.
template <Converter convert>
Value InF32(OnnxNode& n) {
  return n.InF32(convert);
}

// The op with the node's attributes, wherever it has one of that name or of a name that `renamed`
// gives for it.
Op WithAttributes(const OnnxNode& n, const Op& op,
                  const std::map<std::string_view, std::string_view>& renamed = {});

// A Conv, a ConvTranspose or a pool with the node's window.
Op WithWindow(const OnnxNode& n, const Op& op);

// x times a factor, for floats and integers alike.
Value Times(OnnxNode& n, Value x, double factor);

// What to divide x by so that its squares neither overflow nor vanish, given the largest
// magnitudes: those themselves, or 1 where they are 0 or not finite.
Value SafeDivisor(OnnxNode& n, Value largest);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_CONVERTERS_CONVERTERS_H_
