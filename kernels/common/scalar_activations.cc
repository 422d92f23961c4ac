// The activations that have no vector code, and their slopes. They go through the C library one
// element at a time.

#include <algorithm>
#include <array>
#include <cmath>

#include "oarlock/kernels/common/simd/activation_grad.h"
#include "oarlock/kernels/common/simd/loops.h"

namespace oarlock::internal::kernels {

template <class T>
void ApplyRare(UnaryKind kind, const T* x, T* y, int64_t count) {
  static constexpr std::array<double (*)(double), 9> kFunctions = {
      ::tan, ::asin, ::acos, ::atan, ::sinh, ::cosh, ::asinh, ::acosh, ::atanh};
  std::transform(x, x + count, y, kFunctions[static_cast<size_t>(kind) - kVectorisedKinds]);
}
template void ApplyRare(UnaryKind, const float*, float*, int64_t);
template void ApplyRare(UnaryKind, const double*, double*, int64_t);

double RareSlope(UnaryKind kind, double x) {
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
      return 1 / ((1 - x) * (1 + x));  // atanh
  }
}

}  // namespace oarlock::internal::kernels
