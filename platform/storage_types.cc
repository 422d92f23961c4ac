// Implements the conversions of the storage types.

#include "oarlock/platform/storage_types.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace oarlock::internal {
namespace {

// A float whose bits are a sign, an exponent and a mantissa. A code is those bits without the sign.
struct FloatFormat {
  // Says what the codes above the largest finite one mean.
  enum Specials : uint8_t {
    kNone,
    kNan,
    kInfinityAndNan,
    kNanForNegativeZero,  // There are no such codes. The sign bit alone is NaN.
  };

  int mantissa_bits;
  int bias;
  int largest_code;
  Specials specials;
};

FloatFormat FormatOf(DType dtype) {
  using enum FloatFormat::Specials;
  switch (dtype) {
    case DType::kF8E4M3Fn:
      return {3, 7, 0x7e, kNan};
    case DType::kF8E4M3Fnuz:
      return {3, 8, 0x7f, kNanForNegativeZero};
    case DType::kF8E5M2:
      return {2, 15, 0x7b, kInfinityAndNan};
    case DType::kF8E5M2Fnuz:
      return {2, 16, 0x7f, kNanForNegativeZero};
    case DType::kF6E2M3:
      return {3, 1, 0x1f, kNone};
    case DType::kF6E3M2:
      return {2, 3, 0x1f, kNone};
    default:
      return {1, 1, 0x7, kNone};
  }
}

constexpr int kExponentBias = 127;
constexpr uint8_t kExponentNan = 255;

uint8_t EncodeExponent(double value, bool saturate, ExponentRounding rounding) {
  if (std::isnan(value)) return kExponentNan;
  // The bounds lie just outside the range, and keep 0 and infinity from frexp.
  int exponent = 0;
  const double mantissa = 2 * std::frexp(std::clamp(std::abs(value), 0x1p-128, 0x1p128), &exponent);
  const bool up = rounding == ExponentRounding::kUp
                      ? mantissa > 1
                      : rounding == ExponentRounding::kNearest && mantissa >= 1.5;
  const int code = exponent - 1 + kExponentBias + (up ? 1 : 0);
  const int finite = std::clamp(code, 0, kExponentNan - 1);
  return saturate || code == finite ? finite : kExponentNan;
}

}  // namespace

double DecodeStored(DType dtype, uint8_t element) {
  constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();
  if (dtype == DType::kF8E8M0)
    return element == kExponentNan ? kNotANumber : std::ldexp(1.0, element - kExponentBias);
  const int sign_bit = 1 << (BitsOf(dtype) - 1);
  const int sign = element & sign_bit;
  const int code = element & (sign_bit - 1);
  if (IsStorageInteger(dtype))
    return dtype == DType::kI4 || dtype == DType::kI2 ? code - sign : code + sign;

  const auto [mantissa_bits, bias, largest_code, specials] = FormatOf(dtype);
  if (specials == FloatFormat::kNanForNegativeZero && element == sign_bit) return kNotANumber;
  const int exponent = std::max(code >> mantissa_bits, 1);  // Denormals share the least exponent.
  double size =
      std::ldexp(code - ((exponent - 1) << mantissa_bits), exponent - bias - mantissa_bits);
  if (code > largest_code) {
    const bool infinite = specials == FloatFormat::kInfinityAndNan && code == largest_code + 1;
    size = infinite ? std::numeric_limits<double>::infinity() : kNotANumber;
  }
  return sign != 0 ? -size : size;
}

uint8_t EncodeStored(DType dtype, double value, bool saturate, ExponentRounding rounding) {
  if (dtype == DType::kF8E8M0) return EncodeExponent(value, saturate, rounding);
  const int sign_bit = 1 << (BitsOf(dtype) - 1);
  if (IsStorageInteger(dtype)) return Saturated<int64_t>(value) & (2 * sign_bit - 1);

  const auto [mantissa_bits, bias, largest_code, specials] = FormatOf(dtype);
  const int sign = std::signbit(value) ? sign_bit : 0;
  const bool has_signed_zero = specials != FloatFormat::kNanForNegativeZero;
  if (std::isnan(value)) {
    // A format without NaN gives a zero of the other sign, as ONNX's reference does.
    if (specials == FloatFormat::kNone) return sign ^ sign_bit;
    return has_signed_zero ? sign | (sign_bit - 1) : sign_bit;
  }
  const double size = std::min(std::abs(value), 0x1p20);  // No format reaches this.
  const int exponent = std::ilogb(std::max(size, std::ldexp(1.0, 1 - bias)));
  // If rounding fills the mantissa, the sum carries into the exponent.
  const int code = ((exponent + bias - 1) << mantissa_bits) +
                   static_cast<int>(std::nearbyint(std::ldexp(size, mantissa_bits - exponent)));
  if (code == 0 && !has_signed_zero) return 0;
  if (code <= largest_code) return sign | code;
  // The code after the largest is infinity, or else NaN.
  return sign | (largest_code + (saturate || specials == FloatFormat::kNone ? 0 : 1));
}

}  // namespace oarlock::internal
