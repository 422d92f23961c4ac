// Both ops take x, an f32 scale, and an optional zero point. Each of those has one element, or one
// for each index of `axis`. Kernels see all three, at x's rank.
#ifndef OARLOCK_FRAMEWORK_OPS_QUANTIZED_QUANTIZE_H_
#define OARLOCK_FRAMEWORK_OPS_QUANTIZED_QUANTIZE_H_

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// round(x / scale) + zero_point, with halves to even, held within the zero point's dtype.
struct Quantize {
  static constexpr std::string_view kName = "quantize";
  static constexpr Arity kArity = {2, 3};
  int axis = 1;
  DType dtype = DType::kU8;  // Of the result, if there is no zero point.

  void Attributes(AttributeVisitor& v) {
    v("axis", axis);
    v("dtype", dtype);
  }
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const Inputs& in);
};

// (x - zero_point) * scale.
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";
  static constexpr Arity kArity = {2, 3};
  int axis = 1;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const Inputs& in);
};

namespace internal {

// The axis along which the scale or the zero point of a lowered op varies, or -1.
int QuantizationAxis(const Dims& x, const Dims& scale, const Dims& zero_point);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_QUANTIZED_QUANTIZE_H_
