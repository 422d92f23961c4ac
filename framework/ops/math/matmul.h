#ifndef OARLOCK_FRAMEWORK_OPS_MATH_MATMUL_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_MATMUL_H_

#include <optional>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// numpy's matmul, with batch broadcasting and 1-D operands. Kernels see no transposes, and operands
// of one rank, 2 or more.
struct Matmul {
  static constexpr std::string_view kName = "matmul";
  // Each swaps the last two axes of its operand first.
  bool transpose_x = false;
  bool transpose_y = false;

  void Attributes(AttributeVisitor& v);
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const TensorType& x, const TensorType& y);
  static void Grad(GradBuilder& g);
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_MATMUL_H_
