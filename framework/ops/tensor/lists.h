// Ops that take or give a list of tensors of any length. Concat is in shape.h.

#ifndef OARLOCK_FRAMEWORK_OPS_TENSOR_LISTS_H_
#define OARLOCK_FRAMEWORK_OPS_TENSOR_LISTS_H_

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Cuts x along `axis`, and gives the parts in order.
struct Split {
  static constexpr std::string_view kName = "split";
  int axis = 0;
  int num = 1;  // There are so many equal parts, unless `sections` is given.
  // These are the lengths of the parts. One may be -1, and then takes the rest.
  std::vector<int64_t> sections;

  void Attributes(AttributeVisitor& v);
  std::vector<TensorType> Infer(const Inputs& in) const;
  void Grad(GradBuilder& g) const;
  // For the framework.
  std::pair<std::string_view, Arity> signature() const;
};

// Joins inputs of one type along a new axis, whose place in the result is `axis`.
struct Stack {
  static constexpr std::string_view kName = "stack";
  static constexpr Arity kArity = {1, Arity::kAny};
  int axis = 0;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const Inputs&) { internal::AlwaysLowered(); }
};

// Adds inputs of one type, from the first to the last.
struct AddN {
  static constexpr std::string_view kName = "add_n";
  static constexpr Arity kArity = {1, Arity::kAny};

  static TensorType Infer(const Inputs& in);
  static void Grad(GradBuilder& g);
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_TENSOR_LISTS_H_
