// Names the dtypes, and converts single elements to and from double.

#include "oarlock/platform/dtype.h"

#include <hwy/base.h>

namespace oarlock {
namespace {

// The names are in the order of DType.
constexpr std::array<std::string_view, 13> kDTypeNames = {
    "f32", "f64", "f16", "bf16", "bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"};

}  // namespace

std::string_view ToString(DType dtype) { return kDTypeNames[static_cast<size_t>(dtype)]; }

namespace internal {

std::vector<DType> AllDTypes() {
  std::vector<DType> all(kDTypeNames.size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}

std::vector<DType> NumbersAndBool() {
  std::vector<DType> dtypes = AllDTypes();
  std::erase_if(dtypes, IsHalf);
  return dtypes;
}

double LoadAsDouble(DType dtype, const void* element) {
  if (dtype == DType::kF16) return hwy::F32FromF16(*static_cast<const hwy::float16_t*>(element));
  if (dtype == DType::kBF16) return hwy::F32FromBF16(*static_cast<const hwy::bfloat16_t*>(element));
  if (dtype == DType::kBool) return *static_cast<const uint8_t*>(element) != 0 ? 1 : 0;
  double value = 0;
  NumberTypes::Dispatch(
      dtype, [&]<class T>() { value = static_cast<double>(*static_cast<const T*>(element)); });
  return value;
}

void StoreDouble(DType dtype, double value, void* element) {
  if (dtype == DType::kF16) {
    *static_cast<hwy::float16_t*>(element) = hwy::F16FromF64(value);
  } else if (dtype == DType::kBF16) {
    *static_cast<hwy::bfloat16_t*>(element) = hwy::BF16FromF64(value);
  } else if (dtype == DType::kBool) {
    *static_cast<bool*>(element) = value != 0;
  } else {
    NumberTypes::Dispatch(dtype,
                          [&]<class T>() { *static_cast<T*>(element) = Saturated<T>(value); });
  }
}

}  // namespace internal
}  // namespace oarlock
