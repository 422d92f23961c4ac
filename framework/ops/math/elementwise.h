// Arithmetic on two operands, with broadcasting. Lowering brings both to one rank, so kernels
// always see operands of equal rank.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_ELEMENTWISE_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_ELEMENTWISE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {
namespace internal {

enum class BinaryKind : uint8_t { kAdd, kSub, kMul, kDiv, kMin, kMax, kPow, kPrelu };

// Returns the result type for operands of equal rank. Throws if their dtypes differ or their shapes
// do not broadcast.
TensorType InferBroadcast(const TensorType& x, const TensorType& y);

// Lowers an op whose operands differ in rank. It pads the lower ranks with ones, as AlignRank does
// for `axis`, and applies the op `aligned` to the results. Returns nothing if the ranks are equal.
std::optional<Value> AlignOperands(const Op& aligned, int axis, LowerBuilder& b);

void AddBinaryGrad(BinaryKind kind, GradBuilder& g);

// The struct behind Add, Sub and the other arithmetic ops.
template <BinaryKind kind>
struct BinaryOp {
  static constexpr BinaryKind kKind = kind;
  static constexpr std::string_view kName =
      std::to_array({"add", "sub", "mul", "div", "min", "max", "pow"})[static_cast<size_t>(kind)];

  // As in Paddle, the operand of lower rank starts at this axis of the other operand. -1 aligns the
  // last axes, as numpy does.
  int axis = -1;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  std::optional<Value> Lower(LowerBuilder& b) const { return AlignOperands(BinaryOp{}, axis, b); }
  static TensorType Infer(const TensorType& x, const TensorType& y) { return InferBroadcast(x, y); }
  static void Grad(GradBuilder& g) { AddBinaryGrad(kind, g); }
};

}  // namespace internal

// Each takes x and y of one dtype, and gives a result of their broadcast shape. Integers wrap round
// on overflow. Integer division truncates, and a zero divisor is an error.
using Add = internal::BinaryOp<internal::BinaryKind::kAdd>;
using Sub = internal::BinaryOp<internal::BinaryKind::kSub>;
using Mul = internal::BinaryOp<internal::BinaryKind::kMul>;
using Div = internal::BinaryOp<internal::BinaryKind::kDiv>;
using Min = internal::BinaryOp<internal::BinaryKind::kMin>;
using Max = internal::BinaryOp<internal::BinaryKind::kMax>;
using Pow = internal::BinaryOp<internal::BinaryKind::kPow>;

// Says how the slopes of Prelu map to the elements of x. The first is ONNX's rule, and the others
// are Paddle's.
enum class PreluMode : uint8_t {
  kBroadcast,  // The slope broadcasts to x by numpy's rule.
  kAll,        // All elements share one slope.
  kChannel,    // Each channel has a slope.
  kElement,    // Each element of a sample has a slope, which the batch shares.
};
std::span<const EnumName<PreluMode>> NamesOf(PreluMode);

// Takes x and the slope. Gives x where it is positive, and x * slope elsewhere. Kernels see only
// kBroadcast, with a slope of the rank of x.
struct Prelu {
  static constexpr internal::BinaryKind kKind = internal::BinaryKind::kPrelu;
  static constexpr std::string_view kName = "prelu";
  PreluMode mode = PreluMode::kBroadcast;
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v);
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const TensorType& x, const TensorType& slope);
  static void Grad(GradBuilder& g);
};

// Takes x, a slope of the same rank, and the upstream gradient. Gives the gradients of x and of the
// slope.
struct PreluGrad {
  static constexpr std::string_view kName = "prelu_grad";
  static constexpr Arity kArity = {3, 3, 2};
  // The indices of the outputs to compute; the others have no elements. An empty list means all.
  Dims wanted;

  void Attributes(AttributeVisitor& v) { v("wanted", wanted); }
  std::vector<TensorType> Infer(const Inputs& in) const;
};

namespace internal {
using BinaryOps = Family<Add, Sub, Mul, Div, Min, Max, Pow, Prelu>;

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_ELEMENTWISE_H_
