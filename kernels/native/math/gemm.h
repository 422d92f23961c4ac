// Declares the single-threaded matrix product on which the native matmul and convolutions are
// built.

#ifndef OARLOCK_KERNELS_NATIVE_MATH_GEMM_H_
#define OARLOCK_KERNELS_NATIVE_MATH_GEMM_H_

#include <cstdint>

namespace oarlock::internal::kernels::native {

// Callers cut their work into tiles of this size in each direction. Eigen then packs its operands
// on the stack, so a run allocates nothing unless the depth exceeds the square of this.
inline constexpr int64_t kGemmTile = 128;

// Computes c[m, n] += a[m, k] * b[k, n] on the calling thread, for row-major matrices with these
// row strides. T is float, double, uint32_t or uint64_t.
template <class T>
void GemmAdd(int64_t m, int64_t n, int64_t k, const T* a, int64_t a_stride, const T* b,
             int64_t b_stride, T* c, int64_t c_stride);

}  // namespace oarlock::internal::kernels::native

#endif  // OARLOCK_KERNELS_NATIVE_MATH_GEMM_H_
