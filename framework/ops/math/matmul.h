// The matrix product op.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_MATMUL_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_MATMUL_H_

#include <optional>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Takes x [..., M, K] and y [..., K, N], and gives [..., M, N]. As in numpy, the batch axes
// broadcast, and an operand may be a vector. Kernels see no transposes, and operands of equal rank,
// which is 2 or more.
struct Matmul {
  static constexpr std::string_view kName = "matmul";
  // Each of these swaps the last two axes of its operand before the product.
  bool transpose_x = false;
  bool transpose_y = false;

  void Attributes(AttributeVisitor& v);
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const TensorType& x, const TensorType& y);
  static void Grad(GradBuilder& g);
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_MATMUL_H_
