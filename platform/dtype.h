// DType, the element type of a tensor, and helpers that map between dtypes and C++ types.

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

// The floats come first. Range checks and tables that are indexed by DType depend on this order.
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
  // The rest are storage types. They can be moved and cast, but no op computes in them. An element
  // takes a byte, and lies in its low bits.
  kF8E4M3Fn,
  kF8E4M3Fnuz,
  kF8E5M2,
  kF8E5M2Fnuz,
  kF8E8M0,
  kF6E2M3,
  kF6E3M2,
  kF4E2M1,
  kI4,
  kU4,
  kI2,
  kU2,
};

// Returns the number of bytes in one element.
constexpr int64_t SizeOf(DType dtype) {
  constexpr std::array<int8_t, 13> kSizes = {4, 8, 2, 2, 1, 1, 1, 2, 2, 4, 4, 8, 8};
  return dtype <= DType::kU64 ? kSizes[static_cast<size_t>(dtype)] : 1;
}

// Says whether ops can compute in floating point on this dtype, which excludes the storage types.
constexpr bool IsFloat(DType dtype) { return dtype <= DType::kBF16; }

// Returns a name such as "f32", "i64" or "bool".
std::string_view ToString(DType dtype);

// Returns the dtype of a C++ arithmetic type.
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

// A set of element types. A kernel uses one set both to register its dtypes and to dispatch on
// them, so the two cannot disagree.
template <class... Ts>
struct Types {
  static std::vector<DType> DTypes() { return {DTypeOf<Ts>()...}; }

  // Calls `fn.operator()<T>()` for the T that `dtype` names. Throws kUnsupported if the set lacks
  // it.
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

// Calls `fn.operator()<T>()`, where T is the unsigned integer of 1, 2, 4 or 8 `bytes`. This serves
// code that moves elements without interpreting them.
template <class F>
void DispatchWordOfSize(int64_t bytes, F&& fn) {
  if (bytes == 1) return fn.template operator()<uint8_t>();
  if (bytes == 2) return fn.template operator()<uint16_t>();
  if (bytes == 4) return fn.template operator()<uint32_t>();
  return fn.template operator()<uint64_t>();
}

// Calls DispatchWordOfSize with the size of an element of `dtype`.
template <class F>
void DispatchWord(DType dtype, F&& fn) {
  DispatchWordOfSize(SizeOf(dtype), fn);
}

std::vector<DType> AllDTypes();

// Returns the dtypes of NumberTypes, and bool, which kernels read as u8.
std::vector<DType> NumbersAndBool();
constexpr DType BoolAsByte(DType dtype) { return dtype == DType::kBool ? DType::kU8 : dtype; }

constexpr bool IsHalf(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }
constexpr bool IsStorageType(DType dtype) { return dtype > DType::kU64; }
constexpr bool IsStorageInteger(DType dtype) { return dtype >= DType::kI4; }
constexpr bool IsStorageFloat(DType dtype) {
  return IsStorageType(dtype) && !IsStorageInteger(dtype);
}
// Returns the number of bits that hold an element's value.
constexpr int BitsOf(DType dtype) {
  if (dtype < DType::kF6E2M3) return static_cast<int>(8 * SizeOf(dtype));
  return dtype < DType::kF4E2M1 ? 6 : dtype < DType::kI2 ? 4 : 2;
}
constexpr bool Is8Bit(DType dtype) { return dtype == DType::kI8 || dtype == DType::kU8; }

// An unsigned type in which arithmetic on the integer type T wraps round. In T itself, or in the
// int to which T is promoted, overflow could be undefined.
template <class T>
using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// Converts a float to any number type. For an integer type it truncates and saturates, and NaN
// gives 0.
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

// Reads one element of any dtype as a double.
double LoadAsDouble(DType dtype, const void* element);

// Writes a double as one element of any dtype. The 16-bit floats round to nearest, and integers
// truncate and saturate.
void StoreDouble(DType dtype, double value, void* element);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_PLATFORM_DTYPE_H_
