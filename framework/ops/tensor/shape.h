// Ops that move elements and compute nothing. All but Concat are views wherever the layout allows.

#ifndef OARLOCK_FRAMEWORK_OPS_TENSOR_SHAPE_H_
#define OARLOCK_FRAMEWORK_OPS_TENSOR_SHAPE_H_

#include <optional>
#include <string_view>

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/family.h"

namespace oarlock {

namespace internal {
void AddReshapeGrad(GradBuilder& g);
}  // namespace internal

struct Reshape {
  static constexpr std::string_view kName = "reshape";
  // One -1 takes what is left. A 0 copies the input's dim, unless `allow_zero` is set.
  Dims shape;
  bool allow_zero = false;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& x) const;
  static void Grad(GradBuilder& g) { internal::AddReshapeGrad(g); }
};

// Gives x the shape of the second input.
struct ReshapeLike {
  static constexpr std::string_view kName = "reshape_like";

  static TensorType Infer(const TensorType& x, const TensorType& like);
  static void Grad(GradBuilder& g) { internal::AddReshapeGrad(g); }
};

// To a matrix, whose rows span the axes before `axis`.
struct Flatten {
  static constexpr std::string_view kName = "flatten";
  int axis = 1;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  TensorType Infer(const TensorType& x) const;
  static void Grad(GradBuilder& g) { internal::AddReshapeGrad(g); }
};

struct Squeeze {
  static constexpr std::string_view kName = "squeeze";
  Dims axes;  // Empty means every axis of size 1.

  void Attributes(AttributeVisitor& v) { v("axes", axes); }
  TensorType Infer(const TensorType& x) const;
  static void Grad(GradBuilder& g) { internal::AddReshapeGrad(g); }
};

struct Unsqueeze {
  static constexpr std::string_view kName = "unsqueeze";
  Dims axes;  // Of the result.

  void Attributes(AttributeVisitor& v) { v("axes", axes); }
  TensorType Infer(const TensorType& x) const;
  static void Grad(GradBuilder& g) { internal::AddReshapeGrad(g); }
};

struct Transpose {
  static constexpr std::string_view kName = "transpose";
  Dims perm;  // Axis i of the result is axis perm[i] of x. Empty reverses the axes.

  void Attributes(AttributeVisitor& v) { v("perm", perm); }
  TensorType Infer(const TensorType& x) const;
  void Grad(GradBuilder& g) const;
};

struct Concat {
  static constexpr std::string_view kName = "concat";
  static constexpr Arity kArity = {1, Arity::kAny};
  int axis = 0;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  // Kernels see no empty input.
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const Inputs& in) const;
  void Grad(GradBuilder& g) const;
};

// The gradient of one input of a concat: `size` indices of the upstream gradient, from `start` on.
struct ConcatGrad {
  static constexpr std::string_view kName = "concat_grad";
  int axis = 0;
  int64_t start = 0;
  int64_t size = 0;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& dy) const;
};

namespace internal {

using ReshapeOps = Family<Reshape, ReshapeLike, Flatten, Squeeze, Unsqueeze>;

Dims OrderOf(const Transpose& op, int rank);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_TENSOR_SHAPE_H_
