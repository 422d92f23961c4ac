// Declares the vector loops that the backends share. They work on contiguous f32 or f64 unless
// stated otherwise. Each Simd... getter returns the code for the best instruction set that the CPU
// and the ISA cap allow.

#ifndef OARLOCK_KERNELS_COMMON_SIMD_LOOPS_H_
#define OARLOCK_KERNELS_COMMON_SIMD_LOOPS_H_

#include <cstdint>
#include <string>

#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"

namespace oarlock::internal::kernels {

// Applies an activation to `count` elements. y may be the same memory as x.
using UnaryLoop = void (*)(const Unary& function, const void* x, void* y, int64_t count);
UnaryLoop SimdUnary(DType dtype);
// Applies an activation in place to `rows` runs of f32 that start `stride` apart.
using UnaryRowsLoop = void (*)(const Unary& function, float* y, int64_t count, int64_t rows,
                               int64_t stride);
UnaryRowsLoop SimdUnaryRows();

// Computes an activation's gradient from the value that it saved. dx may be the same memory as
// either input.
using ActivationGradLoop = void (*)(const Unary& function, const void* saved, const void* dy,
                                    void* dx, int64_t count);
ActivationGradLoop SimdActivationGrad(DType dtype);

// These return the function and the derivative at x of a kind that has no vector code, which is any
// kind from kVectorisedKinds on.
using UnaryFunction = double (*)(double);
UnaryFunction ScalarFunction(UnaryKind kind);
double ScalarDerivative(UnaryKind kind, double x);

// Applies a binary function to `count` elements. A step is 1, or 0 to broadcast a single element. y
// may be the same memory as a or b.
using BinaryLoop = void (*)(const void* a, int64_t a_step, const void* b, int64_t b_step, void* y,
                            int64_t count);
// An operand of a BinaryRowsLoop. `step` is as above, and its rows start `stride` elements apart.
struct Operand {
  const void* data;
  int64_t step;
  int64_t stride;
};
// Applies a binary function to `rows` runs of `count` elements, which follow each other in y.
using BinaryRowsLoop = void (*)(const Operand& a, const Operand& b, void* y, int64_t count,
                                int64_t rows);
// Takes a float dtype, and returns null for kPow.
BinaryRowsLoop SimdBinary(BinaryKind kind, DType dtype);

// Quantizes f32 to integers, or dequantizes them. A NaN is quantized to the lowest integer.
using QuantizeLoop = void (*)(const void* x, void* y, int64_t count, float scale, int zero_point);
QuantizeLoop SimdQuantize(DType from, DType to);

// Converts f32 to a 16-bit float or back. The getter returns null if this CPU has no code for it.
using CastLoop = void (*)(const void* x, void* y, int64_t count);
CastLoop SimdHalfCast(DType from, DType to);

// Describes softmaxes over data that lies as [slabs, length, stride]. Each softmax runs along the
// middle axis, and only the first `count` columns of each slab are computed. If dy is set, x is the
// forward op's output and y receives the gradient. y may be the same memory as x or dy.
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
// Slabs of up to this many elements are fastest when a task has many of them, with all their
// columns.
inline constexpr int64_t kShortSlab = 2048;
using SoftmaxLoop = void (*)(const SoftmaxTask& task);
SoftmaxLoop SimdSoftmax(DType dtype);

// Describes `count` layer norms, each over `length` elements that lie `stride` apart. With a stride
// of 1 the norms follow each other in memory, and otherwise they are adjacent columns. y may be the
// same memory as x.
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
// Its tasks have a stride of 1 and no bias, and their scale may be null.
NormLoop SimdRmsNorm(DType dtype);

// For each column of dense rows, writes the sum of the differences from the first row to `sums`,
// and after all those, the sum of their squares.
using ColumnMomentsLoop = void (*)(const void* x, int64_t rows, int64_t columns, void* sums);
ColumnMomentsLoop SimdColumnMoments(DType dtype);

// Sets y to (x - centre) * gain + bias on dense rows. `vectors` has those three, each as long as a
// row. y may be the same memory as x.
using ColumnAffineLoop = void (*)(const void* x, int64_t rows, int64_t columns, const void* vectors,
                                  void* y);
ColumnAffineLoop SimdColumnAffine(DType dtype);

// Returns the name of the target that the getters pick, such as "highway:AVX2".
std::string SimdName();

}  // namespace oarlock::internal::kernels

#endif  // OARLOCK_KERNELS_COMMON_SIMD_LOOPS_H_
