// Converts the ops that change how numbers are stored: casts, and the packing of bits.

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/ops/quantized/codes.h"
#include "oarlock/framework/ops/quantized/gguf.h"

namespace oarlock::internal {
namespace {

Value CastTo(ImportedNode& n, DType dtype) {
  if (!IsStorageType(dtype) || dtype == n.dtype()) return n.As(dtype, n.in(0));
  const Op cast = CastToStorage{dtype, n.Get("saturate", true)};
  return n(cast.With({{"rounding", n.Get<std::string>("round_mode", "up")}}), n.in(0));
}

CodeFormat CodeFormatOf(const ImportedNode& n) {
  OARLOCK_ENFORCE(n.HasAttribute("bits") != n.HasAttribute("radix") &&
                      n.HasAttribute("radix") == n.HasAttribute("group_size"),
                  "it needs either 'bits', or 'radix' and 'group_size'");
  if (!n.HasAttribute("bits")) return {n.Get<int64_t>("radix"), n.Get<int64_t>("group_size")};
  const auto bits = n.Get<int64_t>("bits");
  OARLOCK_ENFORCE(bits >= 1 && bits <= 8, "'bits' must be from 1 to 8");
  return {int64_t{1} << bits, 1};
}

// Applies an op that works on the last axis to the node's axis.
Value OnAxis(ImportedNode& n, const Op& op) {
  return MoveAxis(n, n(op, MoveAxis(n, n.in(0), n.Axis(-1), -1)), -1, n.Axis(-1));
}

Value ConvertDequantizePacked(ImportedNode& n) {
  const auto name = n.Get<std::string>("format");
  OARLOCK_ENFORCE(name.starts_with("gguf:"), "'format' is ", Quoted(name));
  const DecodeGguf decode{name.substr(name.find(':') + 1)};
  const GgufFormat& format = GgufFormatOf(decode.format);
  const Dims shape = n.Get<Dims>("shape");
  OARLOCK_ENFORCE(!shape.empty() && shape.back() % format.values == 0,
                  "the last dim must be a multiple of ", format.values);
  const int64_t blocks = NumElements(shape) / format.values;
  const TensorType payload{DType::kU8, {blocks * format.bytes}};
  OARLOCK_ENFORCE(n.type(n.in(0)) == payload, "shape ", shape, " needs ", payload);
  const Value values = n(decode, n.Reshaped(n.in(0), {blocks, format.bytes}));
  return n.As(DTypeAttribute(n, "output_dtype", DType::kF32), n.Reshaped(values, shape));
}

}  // namespace

Converters StorageConverters() {
  return {
      {"BitCast",
       [](ImportedNode& n) { return n(BitCast{DTypeOfOnnx(n.Get<int64_t>("to"))}, n.in(0)); }},
      {"Cast", [](ImportedNode& n) { return CastTo(n, DTypeOfOnnx(n.Get<int64_t>("to"))); }},
      {"CastLike", [](ImportedNode& n) { return CastTo(n, n.dtype(1)); }},
      {"DequantizePacked", ConvertDequantizePacked},
      {"Pack",
       [](ImportedNode& n) {
         return OnAxis(n, PackCodes{CodeFormatOf(n), DTypeAttribute(n, "output_type", DType::kU8)});
       }},
      {"Unpack", [](ImportedNode& n) { return OnAxis(n, UnpackCodes{CodeFormatOf(n), n.Int(1)}); }},
  };
}

}  // namespace oarlock::internal
