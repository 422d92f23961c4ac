// Names the dtypes, and converts single elements to and from double.

#include "oarlock/platform/dtype.h"
#include "oarlock/platform/storage_types.h"

#include <hwy/base.h>

namespace oarlock {
namespace {

// The names are in the order of DType.
constexpr auto kDTypeNames = std::to_array<std::string_view>(
    {"f32",        "f64",    "f16",        "bf16",   "bool",   "i8",     "u8",
     "i16",        "u16",    "i32",        "u32",    "i64",    "u64",    "f8e4m3fn",
     "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz", "f8e8m0", "f6e2m3", "f6e3m2", "f4e2m1",
     "i4",         "u4",     "i2",         "u2"});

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
  std::erase_if(dtypes, [](DType dtype) { return IsHalf(dtype) || IsStorageType(dtype); });
  return dtypes;
}

double LoadAsDouble(DType dtype, const void* element) {
  if (dtype == DType::kF16) return hwy::F32FromF16(*static_cast<const hwy::float16_t*>(element));
  if (dtype == DType::kBF16) return hwy::F32FromBF16(*static_cast<const hwy::bfloat16_t*>(element));
  if (dtype == DType::kBool) return *static_cast<const uint8_t*>(element) != 0 ? 1 : 0;
  if (IsStorageType(dtype)) return DecodeStored(dtype, *static_cast<const uint8_t*>(element));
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
  } else if (IsStorageType(dtype)) {
    *static_cast<uint8_t*>(element) = EncodeStored(dtype, value);
  } else {
    NumberTypes::Dispatch(dtype,
                          [&]<class T>() { *static_cast<T*>(element) = Saturated<T>(value); });
  }
}

}  // namespace internal
}  // namespace oarlock
