// Comparisons, bitwise ops, remainders and selection. All of them broadcast their operands.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_LOGIC_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_LOGIC_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "oarlock/framework/ops/math/elementwise.h"

namespace oarlock {
namespace internal {

// The comparisons must come first, and LogicOp::kName lists the names in this order.
enum class LogicKind : uint8_t {
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kMod,
  kFmod,
};

constexpr bool Compares(LogicKind kind) { return kind <= LogicKind::kGreaterEqual; }

// The struct behind all the ops of two operands in this file.
template <LogicKind kind>
struct LogicOp {
  static constexpr LogicKind kKind = kind;
  static constexpr std::string_view kName =
      std::to_array({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal",
                     "bitwise_and", "bitwise_or", "bitwise_xor", "shift_left", "shift_right", "mod",
                     "fmod"})[static_cast<size_t>(kind)];
  int axis = -1;  // This aligns operands of different ranks, as in Add.

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  std::optional<Value> Lower(LowerBuilder& b) const { return AlignOperands(LogicOp{}, axis, b); }
  static TensorType Infer(const TensorType& x, const TensorType& y) {
    return {Compares(kind) ? DType::kBool : x.dtype, InferBroadcast(x, y).dims};
  }
};

}  // namespace internal

// These compare x with y, and give bool.
using Equal = internal::LogicOp<internal::LogicKind::kEqual>;
using NotEqual = internal::LogicOp<internal::LogicKind::kNotEqual>;
using Less = internal::LogicOp<internal::LogicKind::kLess>;
using LessEqual = internal::LogicOp<internal::LogicKind::kLessEqual>;
using Greater = internal::LogicOp<internal::LogicKind::kGreater>;
using GreaterEqual = internal::LogicOp<internal::LogicKind::kGreaterEqual>;
// These take integers, or bool, for which they are the logical operations.
using BitwiseAnd = internal::LogicOp<internal::LogicKind::kAnd>;
using BitwiseOr = internal::LogicOp<internal::LogicKind::kOr>;
using BitwiseXor = internal::LogicOp<internal::LogicKind::kXor>;
// These shift x by y bits, and take integers. A right shift keeps the sign. A shift that is
// negative, or by the type's width or more, shifts every bit out.
using ShiftLeft = internal::LogicOp<internal::LogicKind::kShiftLeft>;
using ShiftRight = internal::LogicOp<internal::LogicKind::kShiftRight>;
// These give the remainder of x / y. Mod's has the sign of the divisor, and Fmod's that of the
// dividend.
using Mod = internal::LogicOp<internal::LogicKind::kMod>;
using Fmod = internal::LogicOp<internal::LogicKind::kFmod>;

// Takes a bool condition, x and y. Gives x where the condition is true, and y elsewhere.
struct Where {
  static constexpr std::string_view kName = "where";
  static constexpr Arity kArity = {3, 3};

  static std::optional<Value> Lower(LowerBuilder& b) {
    return internal::AlignOperands(Where{}, -1, b);
  }
  static TensorType Infer(const Inputs& in) {
    OARLOCK_ENFORCE(in[0].dtype == DType::kBool, "the condition must be bool");
    return internal::InferBroadcast(internal::InferBroadcast(in[1], in[2]),
                                    {in[1].dtype, in[0].dims});
  }
  static void Grad(GradBuilder& g);
};

namespace internal {

using LogicOps = Family<Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, BitwiseAnd,
                        BitwiseOr, BitwiseXor, ShiftLeft, ShiftRight, Mod, Fmod>;

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_LOGIC_H_
