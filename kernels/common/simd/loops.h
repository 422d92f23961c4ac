// The hot loops, over contiguous f32 or f64. Each getter picks the code for this CPU under the cap.

#ifndef OARLOCK_KERNELS_COMMON_SIMD_LOOPS_H_
#define OARLOCK_KERNELS_COMMON_SIMD_LOOPS_H_

#include <cstdint>
#include <string>

#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"

namespace oarlock::internal::kernels {

// y may be x.
using UnaryLoop = void (*)(const Unary& function, const void* x, void* y, int64_t count);
UnaryLoop SimdUnary(DType dtype);
// The same in place, on `rows` runs of f32 that start `stride` apart.
using UnaryRowsLoop = void (*)(const Unary& function, float* y, int64_t count, int64_t rows,
                               int64_t stride);
UnaryRowsLoop SimdUnaryRows();

// The kinds that are not vectorised, for float and double.
template <class T>
void ApplyRare(UnaryKind kind, const T* x, T* y, int64_t count);

// A step is 1, or 0 for one element that is broadcast. y may be a or b.
using BinaryLoop = void (*)(const void* a, int64_t a_step, const void* b, int64_t b_step, void* y,
                            int64_t count);
// The same on `rows` runs, which follow each other in y. In a and b they start a stride apart.
struct Operand {
  const void* data;
  int64_t step;
  int64_t stride;
};
using BinaryRowsLoop = void (*)(const Operand& a, const Operand& b, void* y, int64_t count,
                                int64_t rows);
// For floats, and all but kPow.
BinaryRowsLoop SimdBinary(BinaryKind kind, DType dtype);

// From f32 to integers, or back. NaN gives the lowest integer.
using QuantizeLoop = void (*)(const void* x, void* y, int64_t count, float scale, int zero_point);
QuantizeLoop SimdQuantize(DType from, DType to);

// Between f32 and a 16-bit float, either way. Null if this CPU has no code for it.
using CastLoop = void (*)(const void* x, void* y, int64_t count);
CastLoop SimdHalfCast(DType from, DType to);

// Softmaxes of `length` elements that lie `stride` apart: `count` of them side by side, in each of
// `slabs` slabs of length * stride elements. Given dy, x is the forward output and y gets the
// gradient. y may be x or dy.
struct SoftmaxTask {
  bool log;
  const void* x;
  const void* dy;
  void* y;
  int64_t slabs;
  int64_t count;
  int64_t length;
  int64_t stride;
};
// Whole slabs of up to so many elements are fastest many to a task.
inline constexpr int64_t kShortSlab = 2048;
using SoftmaxLoop = void (*)(const SoftmaxTask& task);
SoftmaxLoop SimdSoftmax(DType dtype);

// `count` layer norms, each of `length` elements that lie `stride` apart. With a stride of 1 they
// follow each other; else they lie side by side. y may be x.
struct NormTask {
  const void* x;
  const void* scale;
  const void* bias;
  void* y;
  double epsilon;
  int64_t count;
  int64_t length;
  int64_t stride;
};
using NormLoop = void (*)(const NormTask& task);
NormLoop SimdLayerNorm(DType dtype);

// "highway:AVX2".
std::string SimdName();

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_SIMD_LOOPS_H_
