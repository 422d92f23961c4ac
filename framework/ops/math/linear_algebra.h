// Linear algebra beyond the plain matmul.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_LINEAR_ALGEBRA_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_LINEAR_ALGEBRA_H_

#include <string_view>

#include "oarlock/framework/core/op.h"
#include "oarlock/framework/ops/family.h"

namespace oarlock::internal {

// Takes square matrices [..., M, M], and gives their determinants.
struct Determinant {
  static constexpr std::string_view kName = "determinant";

  static TensorType Infer(const TensorType& x) {
    OARLOCK_ENFORCE(x.rank() >= 2 && x.dims[x.rank() - 2] == x.dims.back(),
                    "the matrices must be square");
    return {x.dtype, x.dims.Slice(0, x.rank() - 2)};
  }
};

// Takes rows [M, K], matrices [G, K, N] and i64 choices [M, S]. Multiplies each row by each of the
// matrices that it has chosen, as a mixture of experts does, and gives [M, S, N].
struct GroupedMatmul {
  static constexpr std::string_view kName = "grouped_matmul";
  static constexpr Arity kArity = {3, 3};

  static TensorType Infer(const Inputs& in) {
    RequireSameDType(in[0], in[1]);
    OARLOCK_ENFORCE(in[0].rank() == 2 && in[1].rank() == 3 && in[0].dims[1] == in[1].dims[1],
                    "the rows [M, K] need matrices [G, K, N]");
    OARLOCK_ENFORCE(
        in[2].dtype == DType::kI64 && in[2].rank() == 2 && in[2].dims[0] == in[0].dims[0],
        "each row needs a list of i64 indices");
    return {in[0].dtype, Concatenate(in[2].dims, {in[1].dims[2]})};
  }
};

// Takes complex numbers as [..., length, 2], and gives their discrete Fourier transform along the
// length. The inverse transform divides by the length.
struct Fourier {
  static constexpr std::string_view kName = "fourier";
  bool inverse = false;
  // If set, an imaginary part of exactly 0 becomes a positive number far below the rounding error,
  // unless the whole signal is 0.
  bool lifts_zeros = false;

  void Attributes(AttributeVisitor& v) {
    v("inverse", inverse);
    v("lifts_zeros", lifts_zeros);
  }
  static TensorType Infer(const TensorType& x) {
    constexpr int64_t kMaxLength = 1 << 28;
    OARLOCK_ENFORCE(x.rank() >= 2 && x.dims.back() == 2,
                    "x must end in an axis of real and imaginary parts");
    OARLOCK_ENFORCE(x.dims[x.rank() - 2] <= kMaxLength, "a transform may have at most ", kMaxLength,
                    " points");
    return x;
  }
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_LINEAR_ALGEBRA_H_
