// Decodes the quantized blocks of GGUF files, as ONNX's DequantizePacked defines them.

#ifndef OARLOCK_FRAMEWORK_OPS_QUANTIZED_GGUF_H_
#define OARLOCK_FRAMEWORK_OPS_QUANTIZED_GGUF_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "oarlock/framework/core/op.h"

namespace oarlock::internal {

// A block of `bytes` holds so many `values`, together with their scales.
struct GgufFormat {
  std::string_view name;
  int values;
  int bytes;
  float (*decode)(const uint8_t* block, int index);
};

// Takes a name such as "q4_0". Throws kUnsupported for one that it does not know.
const GgufFormat& GgufFormatOf(std::string_view name);

// Takes u8 [blocks, bytes], and gives f32 [blocks, values].
struct DecodeGguf {
  static constexpr std::string_view kName = "decode_gguf";
  std::string format = "q4_0";

  void Attributes(AttributeVisitor& v) { v("format", format); }
  TensorType Infer(const TensorType& blocks) const;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_QUANTIZED_GGUF_H_
