// The op that converts between dtypes.

#ifndef OARLOCK_FRAMEWORK_OPS_TENSOR_CAST_H_
#define OARLOCK_FRAMEWORK_OPS_TENSOR_CAST_H_

#include <optional>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Takes x, and converts each element to `dtype`. Conversion to a float rounds to nearest. In a
// conversion to an integer, a float truncates and saturates and NaN gives 0, while an integer wraps
// round. As a bool, every value but zero is true.
struct Cast {
  static constexpr std::string_view kName = "cast";
  DType dtype = DType::kF32;

  void Attributes(AttributeVisitor& v) { v("dtype", dtype); }
  std::optional<Value> Lower(LowerBuilder& b) const {
    return b.inputs()[0].dtype == dtype ? std::optional(b.in(0)) : std::nullopt;
  }
  TensorType Infer(const TensorType& x) const { return {dtype, x.dims}; }
  static void Grad(GradBuilder& g) { g.Set(0, g.Add(Cast{g.inputs()[0].dtype}, {g.dout(0)})); }
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_TENSOR_CAST_H_
