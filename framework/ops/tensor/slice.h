// Ops that copy part of a tensor, or repeat it.

#ifndef OARLOCK_FRAMEWORK_OPS_TENSOR_SLICE_H_
#define OARLOCK_FRAMEWORK_OPS_TENSOR_SLICE_H_

#include <optional>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Takes x, and gives numpy's x[start:end:step] on each of `axes`.
struct Slice {
  static constexpr std::string_view kName = "slice";
  Dims starts;
  Dims ends;
  Dims axes;   // An empty list means 0, 1, 2 and so on.
  Dims steps;  // An empty list means steps of 1.

  void Attributes(AttributeVisitor& v);
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x) const;
  void Grad(GradBuilder& g) const;
};

// Takes x, and broadcasts it against `shape` by numpy's rule. Kernels see x at the rank of the
// result.
struct Expand {
  static constexpr std::string_view kName = "expand";
  Dims shape;

  void Attributes(AttributeVisitor& v) { v("shape", shape); }
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x) const;
  static void Grad(GradBuilder& g);
};

// Takes x, and repeats the whole of it along each axis.
struct Tile {
  static constexpr std::string_view kName = "tile";
  Dims repeats;  // This has a count for each axis of x.

  void Attributes(AttributeVisitor& v) { v("repeats", repeats); }
  TensorType Infer(const TensorType& x) const;
  void Grad(GradBuilder& g) const;
};

namespace internal {

// The form in which kernels see a Slice. It has values for every axis, and all are within bounds.
struct Selection {
  Dims starts;
  Dims steps;
  Dims counts;
};
Selection SelectionOf(const Slice& op, const Dims& x);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_TENSOR_SLICE_H_
