#ifndef OARLOCK_PLATFORM_DTYPE_H_
#define OARLOCK_PLATFORM_DTYPE_H_

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>
#include <vector>

#include "oarlock/platform/error.h"

namespace oarlock {

enum class DType : uint8_t {
  kF32,
  kF64,
  kF16,
  kBF16,
  kBool,
  kI8,
  kU8,
  kI16,
  kU16,
  kI32,
  kU32,
  kI64,
  kU64,
};

// Bytes per element.
constexpr int64_t SizeOf(DType dtype) {
  constexpr std::array<int8_t, 13> kSizes = {4, 8, 2, 2, 1, 1, 1, 2, 2, 4, 4, 8, 8};
  return kSizes[static_cast<size_t>(dtype)];
}

constexpr bool IsFloat(DType dtype) { return dtype <= DType::kBF16; }

// "f32", "i64", "bool".
std::string_view ToString(DType dtype);

template <class T>
constexpr DType DTypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no dtype has this C++ type");
  constexpr bool kSigned = std::is_signed_v<T>;
  if (std::is_same_v<T, bool>) return DType::kBool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::kF32 : DType::kF64;
  if (sizeof(T) == 1) return kSigned ? DType::kI8 : DType::kU8;
  if (sizeof(T) == 2) return kSigned ? DType::kI16 : DType::kU16;
  if (sizeof(T) == 4) return kSigned ? DType::kI32 : DType::kU32;
  return kSigned ? DType::kI64 : DType::kU64;
}

namespace internal {

// A set of element types: the dtypes that a kernel registers and the dispatch among them.
template <class... Ts>
struct Types {
  static std::vector<DType> DTypes() { return {DTypeOf<Ts>()...}; }

  // Calls `fn.operator()<T>()` for the T that `dtype` names.
  template <class F>
  static void Dispatch(DType dtype, F&& fn) {
    if (!((dtype == DTypeOf<Ts>() && (fn.template operator()<Ts>(), true)) || ...)) {
      Fail(ErrorCode::kUnsupported, "dtype ", dtype, " is not supported here");
    }
  }
};

using FloatTypes = Types<float, double>;
using NumberTypes =
    Types<float, double, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>;

// For code that moves elements without reading them: T is the unsigned integer of the same size.
template <class F>
void DispatchWord(DType dtype, F&& fn) {
  const int64_t size = SizeOf(dtype);
  Types<uint8_t, uint16_t, uint32_t, uint64_t>::Dispatch(size == 1   ? DType::kU8
                                                         : size == 2 ? DType::kU16
                                                         : size == 4 ? DType::kU32
                                                                     : DType::kU64,
                                                         fn);
}

std::vector<DType> AllDTypes();

// The dtypes of NumberTypes, and bool, which kernels read as u8.
std::vector<DType> NumbersAndBool();
constexpr DType BoolAsByte(DType dtype) { return dtype == DType::kBool ? DType::kU8 : dtype; }

constexpr bool IsHalf(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }
constexpr bool Is8Bit(DType dtype) { return dtype == DType::kI8 || dtype == DType::kU8; }

// Integer arithmetic in this type wraps round, where T's own would overflow.
template <class T>
using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// A float as any number type. For an integer type, NaN gives 0.
template <class T, class Float>
T Saturated(Float value) {
  if constexpr (std::is_integral_v<T>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<Float>(std::numeric_limits<T>::min()))
      return std::numeric_limits<T>::min();
    if (value >= static_cast<Float>(std::numeric_limits<T>::max()))
      return std::numeric_limits<T>::max();
  }
  return static_cast<T>(value);
}

// One element of any dtype as a double.
double LoadAsDouble(DType dtype, const void* element);

// The reverse. The 16-bit floats round to nearest, and integers truncate and saturate.
void StoreDouble(DType dtype, double value, void* element);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_DTYPE_H_
