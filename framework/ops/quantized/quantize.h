// Ops that convert between real values and quantized integers. Quantize and Dequantize take x, an
// f32 scale and an optional zero point. The scale and the zero point each have one element, or one
// for each index of `axis`. Kernels see all three inputs, at the rank of x.

#ifndef OARLOCK_FRAMEWORK_OPS_QUANTIZED_QUANTIZE_H_
#define OARLOCK_FRAMEWORK_OPS_QUANTIZED_QUANTIZE_H_

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Computes round(x / scale) + zero_point, rounding halves to even, and saturates to the zero
// point's dtype.
struct Quantize {
  static constexpr std::string_view kName = "quantize";
  static constexpr Arity kArity = {2, 3};
  int axis = 1;
  DType dtype = DType::kU8;  // This is the result's dtype if there is no zero point.

  void Attributes(AttributeVisitor& v) {
    v("axis", axis);
    v("dtype", dtype);
  }
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const Inputs& in);
};

// Computes (x - zero_point) * scale in f32.
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";
  static constexpr Arity kArity = {2, 3};
  int axis = 1;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const Inputs& in);
};

// Quantizes x to u8 with the scale and the zero point that fit its range and 0, as ONNX's
// DynamicQuantizeLinear does. It gives the integers, the scale and the zero point.
struct DynamicQuantize {
  static constexpr std::string_view kName = "dynamic_quantize";
  static constexpr Arity kArity = {1, 1, 3};
  static std::vector<TensorType> Infer(const Inputs& in);
};

namespace internal {

// Works like Dequantize, with a scale and a zero point for each block of indices along `axis`. The
// last block need not be full. All three inputs have one rank, and the last two broadcast along
// their dims of 1. The zero points have the dtype of x, or are f32.
struct DequantizeBlocks {
  static constexpr std::string_view kName = "dequantize_blocks";
  static constexpr Arity kArity = {3, 3};
  int axis = 0;
  int64_t block_size = 1;
  // If it is 4, each byte of x holds two values along the last axis, the first in its low half.
  // They are signed if x is i8.
  int bits = 8;

  void Attributes(AttributeVisitor& v) {
    v("axis", axis);
    v("block_size", block_size);
    v("bits", bits);
  }
  TensorType Infer(const Inputs& in) const;
};

// Throws unless the scales and the zero points fit integers of `dtype` that have these `blocks`.
void CheckBlockParameters(DType dtype, const Dims& blocks, const TensorType& scales,
                          const TensorType& zero_points);

// Returns the axis along which the scale or the zero point of a lowered op varies, or -1 if neither
// does. Throws if they do not fit x.
int QuantizationAxis(const Dims& x, const Dims& scale, const Dims& zero_point);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_QUANTIZED_QUANTIZE_H_
