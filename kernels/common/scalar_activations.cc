// The activations that have no vector code, and their slopes. They go through the C library one
// element at a time.

#include <array>
#include <cmath>

#include "oarlock/kernels/common/simd/loops.h"

namespace oarlock::internal::kernels {

UnaryFunction ScalarFunction(UnaryKind kind) {
  // This table follows the order of UnaryKind.
  static constexpr std::array<UnaryFunction, 11> kFunctions = {
      ::tan, ::asin, ::acos, ::atan, ::sinh, ::cosh, ::asinh, ::acosh, ::atanh, ::expm1, ::log1p};
  return kFunctions[static_cast<size_t>(kind) - kVectorisedKinds];
}

double ScalarDerivative(UnaryKind kind, double x) {
  using enum UnaryKind;
  switch (kind) {
    case kTan:
      return 1 + std::pow(std::tan(x), 2);
    case kAsin:
    case kAcos:
      return (kind == kAsin ? 1 : -1) / std::sqrt((1 - x) * (1 + x));
    case kAtan:
      return 1 / (1 + x * x);
    case kSinh:
      return std::cosh(x);
    case kCosh:
      return std::sinh(x);
    case kAsinh:
      return 1 / std::hypot(x, 1.0);
    case kAcosh:
      return 1 / std::sqrt((x - 1) * (x + 1));
    default:
      return 1 / ((1 - x) * (1 + x));  // Only atanh is left that has a gradient.
  }
}

}  // namespace oarlock::internal::kernels
