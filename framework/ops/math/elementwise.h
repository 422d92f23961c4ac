// Functions of two elements, with broadcasting. Kernels see operands of equal rank.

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

TensorType InferBroadcast(const TensorType& x, const TensorType& y);

// If the operands' ranks differ, fills the lower ones out with ones at `axis` and adds `aligned`.
std::optional<Value> AlignOperands(const Op& aligned, int axis, LowerBuilder& b);

void AddBinaryGrad(BinaryKind kind, GradBuilder& g);

template <BinaryKind kind>
struct BinaryOp {
  static constexpr BinaryKind kKind = kind;
  static constexpr std::string_view kName =
      std::to_array({"add", "sub", "mul", "div", "min", "max", "pow"})[static_cast<size_t>(kind)];

  // Paddle's: the dim of the other operand at which the one of lower rank starts. -1 is numpy's
  // rule.
  int axis = -1;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  std::optional<Value> Lower(LowerBuilder& b) const { return AlignOperands(BinaryOp{}, axis, b); }
  static TensorType Infer(const TensorType& x, const TensorType& y) { return InferBroadcast(x, y); }
  static void Grad(GradBuilder& g) { AddBinaryGrad(kind, g); }
};

}  // namespace internal

// Integers wrap round on overflow. Their division truncates, and is an error for a zero divisor.
using Add = internal::BinaryOp<internal::BinaryKind::kAdd>;
using Sub = internal::BinaryOp<internal::BinaryKind::kSub>;
using Mul = internal::BinaryOp<internal::BinaryKind::kMul>;
using Div = internal::BinaryOp<internal::BinaryKind::kDiv>;
using Min = internal::BinaryOp<internal::BinaryKind::kMin>;
using Max = internal::BinaryOp<internal::BinaryKind::kMax>;
using Pow = internal::BinaryOp<internal::BinaryKind::kPow>;

enum class PreluMode : uint8_t {
  kBroadcast,  // ONNX: the slope broadcasts to x by numpy's rule.
  kAll,        // Paddle: one slope.
  kChannel,    // Paddle: one for each channel.
  kElement,    // Paddle: one for each element of a sample.
};
std::span<const EnumName<PreluMode>> NamesOf(PreluMode);

// x where it is positive, else x * slope.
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

// Takes x, a slope of the same rank, and the upstream gradient. Gives the gradients of the first
// two.
struct PreluGrad {
  static constexpr std::string_view kName = "prelu_grad";
  static constexpr Arity kArity = {3, 3, 2};
  Dims wanted;  // Outputs. Empty means all, and the others have no elements.

  void Attributes(AttributeVisitor& v) { v("wanted", wanted); }
  std::vector<TensorType> Infer(const Inputs& in) const;
};

namespace internal {
using BinaryOps = Family<Add, Sub, Mul, Div, Min, Max, Pow, Prelu>;

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_ELEMENTWISE_H_
