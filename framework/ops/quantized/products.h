// The products that every spelling of a quantized convolution or matmul becomes. The importer and
// the patterns make them. docs/quantisation.md says when.

#ifndef OARLOCK_FRAMEWORK_OPS_QUANTIZED_PRODUCTS_H_
#define OARLOCK_FRAMEWORK_OPS_QUANTIZED_PRODUCTS_H_

#include <string_view>
#include <vector>

#include "oarlock/framework/ops/fused/fused.h"

namespace oarlock::internal {

// Says which input of an Integer op is which, besides the data and the weights.
struct IntegerOperands {
  static constexpr int kDataZero = 2;
  static constexpr int kWeightZeros = 3;
  std::optional<int> bias;
  std::vector<BoundPostOp> post_ops;

  IntegerOperands(const Epilogue& epilogue, int num_inputs);
};

TensorType InferInteger(const Op& base, const Epilogue& epilogue, const Inputs& in);

// Sums the products of (x - x_zero) and (weights - weight_zeros) exactly, in 32 bits. Both are u8
// or i8. The inputs are, in order:
//
//   x, weights, x_zero, weight_zeros, [bias], post-ops' operands...
//
// x_zero has one element. Output channel c uses element c % size of weight_zeros. A matmul's
// weights are one matrix, or have the batch dims of x. If the epilogue's output_dtype is i32, the
// sums are the result. Otherwise they are scaled and finished as in Int8.
template <class Base>
struct Integer {
  static constexpr std::string_view kName = std::is_same_v<Base, Conv> ? "integer_conv"
                                            : std::is_same_v<Base, Matmul>
                                                ? "integer_matmul"
                                                : "integer_conv_transpose";
  static constexpr Arity kArity = {4, Arity::kAny};
  Base base;
  Epilogue epilogue = {.weight_scales = {1}, .output_dtype = DType::kI32};

  void Attributes(AttributeVisitor& v) {
    base.Attributes(v);
    VisitEpilogue(epilogue, v);
  }
  TensorType Infer(const Inputs& in) const { return InferInteger(base, epilogue, in); }
};

// Multiplies f32 rows [..., depth] by a matrix of narrow weights, which no kernel widens as a
// whole. The inputs are, in order:
//
//   x, weights, scales, zero_points, post-ops' operands...
//
// The last three are matrices as in DequantizeBlocks, with blocks along the depth. Weights of 16
// bits are f16 or bf16, and come without scales and zero points.
struct PackedMatmul {
  static constexpr std::string_view kName = "packed_matmul";
  static constexpr Arity kArity = {2, Arity::kAny};
  enum Operand : uint8_t { kScales = 2, kZeroPoints };

  int bits = 4;
  // If it is 0, the whole depth is one block.
  int64_t block_size = 0;
  // If it is set, the weights are [columns, depth] instead of [depth, columns]. Their rows may then
  // be longer than the depth, to fill the last block.
  bool transposed = false;
  // If it is set, each block of x is first rounded to 8 bits: to whole multiples of 1 / 127 of its
  // largest magnitude. That needs weights of 4 bits, and blocks of 16 or of a multiple of 32.
  bool rounds_input = false;
  std::vector<PostOp> post_ops;

  int base_inputs() const { return bits == 16 ? 2 : 4; }
  // Returns how many of the weights' values each of their elements holds.
  int64_t values_per_element() const { return bits == 4 ? 2 : 1; }
  bool CanRoundInput() const {
    return bits == 4 && block_size > 0 && (block_size == 16 || block_size % 32 == 0);
  }

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const Inputs& in) const;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_QUANTIZED_PRODUCTS_H_
