// What the converters of ONNX's quantized ops share with those of ONNX Runtime's.

#ifndef OARLOCK_FRAMEWORK_ONNX_CONVERTERS_QUANTIZED_H_
#define OARLOCK_FRAMEWORK_ONNX_CONVERTERS_QUANTIZED_H_

#include <vector>

#include "oarlock/framework/onnx/converters/node.h"

namespace oarlock::internal {

// Returns the operands of a Quantize or a Dequantize: x, the node's input number `scale`, and the
// zero point in the input after that, if it was given.
std::vector<Value> WithScaleAndZero(ImportedNode& n, Value x, size_t scale);

// Dequantizes an input whose scale and zero point are the two inputs after it.
Value Dequantized(ImportedNode& n, size_t input, int axis = 1);

// Returns the i32 product of two 8-bit operands minus their zero points, as MatMulInteger defines
// it.
Value IntegerMatmul(ImportedNode& n, Value a, Value b, std::optional<Value> a_zero,
                    std::optional<Value> b_zero);

// Scales the sums of an integer product, and adds input number `bias` if it was given.
Value ScaledSums(ImportedNode& n, Value sums, Value a_scale, Value b_scale, size_t bias);

// Returns an optional input.
inline std::optional<Value> IfGiven(const ImportedNode& n, size_t input) {
  return n.has(input) ? std::optional(n.in(input)) : std::nullopt;
}

// Gives each value of `bits` bits a byte of its own, and so lengthens the last axis.
Value Unpacked(ImportedNode& n, Value packed, int bits);
// Returns i8 or u8 for an integer of under 8 bits, and any other dtype as it is.
DType ByteTypeOf(DType dtype);
// Returns an input as ByteTypeOf, with one value in each element even if the weights are in pairs.
Value AsBytes(ImportedNode& n, size_t input);

Value ConvertQuantize(ImportedNode& n);
Value ConvertDequantize(ImportedNode& n);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_CONVERTERS_QUANTIZED_H_
