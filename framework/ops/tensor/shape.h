// Ops that reshape, transpose or concatenate tensors. All except Concat are views, which copy
// nothing, wherever the layout allows.

#ifndef OARLOCK_FRAMEWORK_OPS_TENSOR_SHAPE_H_
#define OARLOCK_FRAMEWORK_OPS_TENSOR_SHAPE_H_

#include <optional>
#include <string_view>

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Takes x, and gives its elements, in row-major order, under a new shape.
struct Reshape {
  static constexpr std::string_view kName = "reshape";
  // One dim may be -1, and is then inferred from the element count. A 0 copies the dim of x on that
  // axis, unless `allow_zero` is set.
  Dims shape;
  bool allow_zero = false;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& x) const;
  static void Grad(GradBuilder& g);
};

// Takes x and a second tensor, and reshapes x to the shape of that tensor.
struct ReshapeLike {
  static constexpr std::string_view kName = "reshape_like";

  static TensorType Infer(const TensorType& x, const TensorType& like);
  static void Grad(GradBuilder& g) { Reshape::Grad(g); }
};

// Reshapes x to a matrix. The axes before `axis` become its rows, and the others its columns.
struct Flatten {
  static constexpr std::string_view kName = "flatten";
  int axis = 1;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  TensorType Infer(const TensorType& x) const;
  static void Grad(GradBuilder& g) { Reshape::Grad(g); }
};

// Removes axes of size 1 from x.
struct Squeeze {
  static constexpr std::string_view kName = "squeeze";
  Dims axes;  // An empty list means every axis of size 1.

  void Attributes(AttributeVisitor& v) { v("axes", axes); }
  TensorType Infer(const TensorType& x) const;
  static void Grad(GradBuilder& g) { Reshape::Grad(g); }
};

// Inserts axes of size 1 into x.
struct Unsqueeze {
  static constexpr std::string_view kName = "unsqueeze";
  Dims axes;  // These are the positions of the new axes in the result.

  void Attributes(AttributeVisitor& v) { v("axes", axes); }
  TensorType Infer(const TensorType& x) const;
  static void Grad(GradBuilder& g) { Reshape::Grad(g); }
};

// Permutes the axes of x.
struct Transpose {
  static constexpr std::string_view kName = "transpose";
  Dims perm;  // Axis i of the result is axis perm[i] of x. An empty list reverses the axes.

  void Attributes(AttributeVisitor& v) { v("perm", perm); }
  TensorType Infer(const TensorType& x) const;
  void Grad(GradBuilder& g) const;
};

// Joins its inputs along `axis`. They must have one dtype, and equal dims on the other axes.
struct Concat {
  static constexpr std::string_view kName = "concat";
  static constexpr Arity kArity = {1, Arity::kAny};
  int axis = 0;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  // Drops the inputs that have no elements, so that kernels see none.
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const Inputs& in) const;
  void Grad(GradBuilder& g) const;
};

// Takes the upstream gradient of a Concat, and gives the gradient of one of its inputs: the slice
// [start, start + size) along `axis`.
struct ConcatGrad {
  static constexpr std::string_view kName = "concat_grad";
  int axis = 0;
  int64_t start = 0;
  int64_t size = 0;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& dy) const;
};

namespace internal {

// Concatenates a second input to the first, like Concat. If the first has strides that leave room
// along `axis`, the result has them too. A State then gives both the same memory, and only the
// second input is copied.
struct Append {
  static constexpr std::string_view kName = "append";
  static constexpr Arity kArity = {2, 2};
  int axis = 0;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  TensorType Infer(const Inputs& in) const { return Concat{axis}.Infer(in); }
};

using ReshapeOps = Family<Reshape, ReshapeLike, Flatten, Squeeze, Unsqueeze>;

// Returns the op's permutation for an input of this rank, checked and without negative axes.
Dims OrderOf(const Transpose& op, int rank);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_TENSOR_SHAPE_H_
