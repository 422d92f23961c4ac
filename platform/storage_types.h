// Converts elements of the storage types, which are the floats of up to 8 bits and the integers of
// under 8. The formats and the rounding are those of ONNX's Cast.

#ifndef OARLOCK_PLATFORM_STORAGE_TYPES_H_
#define OARLOCK_PLATFORM_STORAGE_TYPES_H_

#include <cstdint>

#include "oarlock/platform/dtype.h"

namespace oarlock::internal {

// Says which power of two a number becomes in f8e8m0, which has no mantissa.
enum class ExponentRounding : uint8_t { kUp, kDown, kNearest };

double DecodeStored(DType dtype, uint8_t element);

// A float rounds to nearest, and an integer truncates and wraps round. A value past the range of a
// float becomes the largest one if `saturate` is set or the format has no NaN. Otherwise it becomes
// infinite, or NaN if the format has no infinity.
uint8_t EncodeStored(DType dtype, double value, bool saturate = true,
                     ExponentRounding rounding = ExponentRounding::kUp);

}  // namespace oarlock::internal

#endif  // OARLOCK_PLATFORM_STORAGE_TYPES_H_
