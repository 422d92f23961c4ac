// Chooses the loop for a binary op. Integers and pow have their loops here, and the others in
// simd/.

#include <Eigen/Core>
#include <array>
#include <type_traits>

#include "oarlock/kernels/common/broadcast.h"

namespace oarlock::internal::kernels {
namespace {

template <class T>
T IntegerPow(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0) {
      OARLOCK_ENFORCE(base != 0, "integer division by zero: 0 to a negative power");
      if (base != 1 && base != -1) return 0;
      return exponent % 2 == 0 ? 1 : base;
    }
  }
  Wrapping<T> result = 1;
  for (auto power = static_cast<Wrapping<T>>(base); exponent != 0; exponent /= 2, power *= power) {
    if (exponent % 2 != 0) result *= power;
  }
  return static_cast<T>(result);
}

// Applies a binary op to two integers. Overflow wraps round.
template <class T, BinaryKind kind>
T Combine(T a, T b) {
  using enum BinaryKind;
  const auto wide_a = static_cast<Wrapping<T>>(a);
  const auto wide_b = static_cast<Wrapping<T>>(b);
  if constexpr (kind == kAdd) return static_cast<T>(wide_a + wide_b);
  if constexpr (kind == kSub) return static_cast<T>(wide_a - wide_b);
  if constexpr (kind == kMul) return static_cast<T>(wide_a * wide_b);
  if constexpr (kind == kMin) return a < b ? a : b;
  if constexpr (kind == kMax) return a > b ? a : b;
  if constexpr (kind == kPow) return IntegerPow(a, b);
  if constexpr (kind == kPrelu) return a > 0 || a == 0 ? a : static_cast<T>(wide_a * wide_b);
  OARLOCK_ENFORCE(b != 0, "integer division by zero");
  // The only kind left is division. Dividing the lowest value by -1 would trap.
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? static_cast<T>(0 - wide_a) : a / b;
}

template <class T, BinaryKind kind>
void IntegerLoop(const void* a_data, int64_t a_step, const void* b_data, int64_t b_step,
                 void* y_data, int64_t count) {
  const T* a = static_cast<const T*>(a_data);
  const T* b = static_cast<const T*>(b_data);
  T* y = static_cast<T*>(y_data);
  if constexpr (kind == BinaryKind::kDiv || kind == BinaryKind::kPow) {
    for (int64_t i = 0; i < count; ++i) y[i] = Combine<T, kind>(a[i * a_step], b[i * b_step]);
  } else if (a_step == 0) {
    const T one = *a;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] = Combine<T, kind>(one, b[i]);
  } else if (b_step == 0) {
    const T one = *b;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] = Combine<T, kind>(a[i], one);
  } else {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] = Combine<T, kind>(a[i], b[i]);
  }
}

template <class T>
void PowLoop(const void* a_data, int64_t a_step, const void* b_data, int64_t b_step, void* y_data,
             int64_t count) {
  using Array = Eigen::Array<T, Eigen::Dynamic, 1>;
  const Eigen::Map<const Array> a(static_cast<const T*>(a_data), a_step != 0 ? count : 1);
  const Eigen::Map<const Array> b(static_cast<const T*>(b_data), b_step != 0 ? count : 1);
  Eigen::Map<Array> y(static_cast<T*>(y_data), count);
  if (a_step == 0) {
    y = Array::Constant(count, a[0]).pow(b);
  } else if (b_step != 0) {
    y = a.pow(b);
  } else if (b[0] == 2) {
    y = a.square();
  } else {
    y = a.pow(Array::Constant(count, b[0]));
  }
}

}  // namespace

Binary BinaryFor(BinaryKind kind, DType dtype) {
  using enum BinaryKind;
  Binary binary{.size = SizeOf(dtype), .result_size = SizeOf(dtype)};
  NumberTypes::Dispatch(dtype, [&]<class T>() {
    if constexpr (std::is_floating_point_v<T>) {
      binary.run = kind == kPow ? PowLoop<T> : nullptr;
      binary.rows = SimdBinary(kind, dtype);
    } else {
      binary.run =
          std::array{IntegerLoop<T, kAdd>, IntegerLoop<T, kSub>,  IntegerLoop<T, kMul>,
                     IntegerLoop<T, kDiv>, IntegerLoop<T, kMin>,  IntegerLoop<T, kMax>,
                     IntegerLoop<T, kPow>, IntegerLoop<T, kPrelu>}[static_cast<size_t>(kind)];
    }
  });
  return binary;
}

}  // namespace oarlock::internal::kernels
