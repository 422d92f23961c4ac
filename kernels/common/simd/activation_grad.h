#ifndef OARLOCK_KERNELS_COMMON_SIMD_ACTIVATION_GRAD_H_
#define OARLOCK_KERNELS_COMMON_SIMD_ACTIVATION_GRAD_H_

#include <cstdint>

#include "oarlock/framework/ops/math/activation_grad.h"

namespace oarlock::internal::kernels {

// Over contiguous f32 or f64, with the code for this CPU. dx may be either input.
using ActivationGradLoop = void (*)(const Unary& function, const void* saved, const void* dy,
                                    void* dx, int64_t count);
ActivationGradLoop SimdActivationGrad(DType dtype);

// The derivative of a kind that is not vectorised.
double RareSlope(UnaryKind kind, double x);

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_SIMD_ACTIVATION_GRAD_H_
