// Reads single values from tensors of narrow weights, and from their scales and zero points.

#ifndef OARLOCK_KERNELS_COMMON_NARROW_VALUES_H_
#define OARLOCK_KERNELS_COMMON_NARROW_VALUES_H_

#include <cstdint>

#include "oarlock/platform/dtype.h"

namespace oarlock::internal::kernels {

// Returns value number `index` of a row of u8 or i8, whose values have 4 or 8 bits.
inline int IntegerAt(const std::byte* row, int64_t index, DType dtype, int bits = 8) {
  const int stored = bits == 8 ? std::to_integer<int>(row[index])
                               : std::to_integer<int>(row[index / 2]) >> (index % 2 * 4) & 15;
  const int sign = dtype == DType::kI8 ? 1 << (bits - 1) : 0;
  return (stored ^ sign) - sign;
}

// Returns element `index` of zero points, which are u8, i8 or f32.
inline float ZeroPointAt(const std::byte* zero_points, int64_t index, DType dtype) {
  return dtype == DType::kF32 ? reinterpret_cast<const float*>(zero_points)[index]
                              : static_cast<float>(IntegerAt(zero_points, index, dtype));
}

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_NARROW_VALUES_H_
