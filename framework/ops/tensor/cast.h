// The ops that convert between dtypes.

#ifndef OARLOCK_FRAMEWORK_OPS_TENSOR_CAST_H_
#define OARLOCK_FRAMEWORK_OPS_TENSOR_CAST_H_

#include <optional>
#include <span>
#include <string_view>

#include "oarlock/framework/ops/family.h"
#include "oarlock/platform/storage_types.h"

namespace oarlock {

// Takes x, and converts each element to `dtype`. Conversion to a float rounds to nearest. In a
// conversion to an integer, a float truncates and saturates and NaN gives 0, while an integer wraps
// round. As a bool, every value but zero is true.
struct Cast {
  static constexpr std::string_view kName = "cast";
  DType dtype = DType::kF32;

  void Attributes(AttributeVisitor& v) { v("dtype", dtype); }
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x) const { return {dtype, x.dims}; }
  static void Grad(GradBuilder& g) { g.Set(0, g.Add(Cast{g.inputs()[0].dtype}, {g.dout(0)})); }
};

namespace internal {

std::span<const EnumName<ExponentRounding>> NamesOf(ExponentRounding);

// Converts to a storage type, as EncodeStored does. Kernels see f32, f64, or u8 for a target that
// is an integer.
struct CastToStorage {
  static constexpr std::string_view kName = "cast_to_storage";
  DType dtype = DType::kF8E4M3Fn;
  bool saturate = true;
  ExponentRounding rounding = ExponentRounding::kUp;

  void Attributes(AttributeVisitor& v) {
    v("dtype", dtype);
    v("saturate", saturate);
    v("rounding", rounding);
  }
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x) const;
};

// Takes x, and gives the same bits as a dtype of equal width.
struct BitCast {
  static constexpr std::string_view kName = "bit_cast";
  DType dtype = DType::kF32;

  void Attributes(AttributeVisitor& v) { v("dtype", dtype); }
  TensorType Infer(const TensorType& x) const;
};

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_TENSOR_CAST_H_
