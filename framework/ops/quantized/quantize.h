// Ops that convert between real values and quantized integers. Both take x, an f32 scale and an
// optional zero point. The scale and the zero point each have one element, or one for each index of
// `axis`. Kernels see all three inputs, at the rank of x.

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

namespace internal {

// Returns the axis along which the scale or the zero point of a lowered op varies, or -1 if neither
// does. Throws if they do not fit x.
int QuantizationAxis(const Dims& x, const Dims& scale, const Dims& zero_point);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_QUANTIZED_QUANTIZE_H_
