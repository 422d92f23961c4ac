// Ops that read or write elements at given indices, with ONNX's meaning. The gathers take x and
// indices of any integer dtype, and the scatters also take the updates. A negative index counts
// from the end, and one that is out of range is an error. Kernels see i64 indices.

#ifndef OARLOCK_FRAMEWORK_OPS_TENSOR_INDEX_H_
#define OARLOCK_FRAMEWORK_OPS_TENSOR_INDEX_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {
namespace internal {

// Lowers a gather or a scatter by casting its indices to i64. Returns nothing if they are i64
// already.
std::optional<Value> WidenIndices(const Op& op, LowerBuilder& b);

}  // namespace internal

// Picks slices of x along `axis`. The result has the shape of x, with that axis replaced by the
// shape of the indices.
struct Gather {
  static constexpr std::string_view kName = "gather";
  int axis = 0;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  std::optional<Value> Lower(LowerBuilder& b) const { return internal::WidenIndices(*this, b); }
  TensorType Infer(const TensorType& x, const TensorType& indices) const;
  void Grad(GradBuilder& g) const;
};

// Picks one element of x for each index. On axis 0 of a matrix, y[i][j] = x[indices[i][j]][j].
struct GatherElements {
  static constexpr std::string_view kName = "gather_elements";
  int axis = 0;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  std::optional<Value> Lower(LowerBuilder& b) const { return internal::WidenIndices(*this, b); }
  TensorType Infer(const TensorType& x, const TensorType& indices) const;
  void Grad(GradBuilder& g) const;
};

// Picks slices of x by several coordinates. The last axis of the indices holds the coordinates, for
// the axes of x that follow the first `batch_dims`, which x and the indices share.
struct GatherNd {
  static constexpr std::string_view kName = "gather_nd";
  int batch_dims = 0;

  void Attributes(AttributeVisitor& v) { v("batch_dims", batch_dims); }
  std::optional<Value> Lower(LowerBuilder& b) const { return internal::WidenIndices(*this, b); }
  TensorType Infer(const TensorType& x, const TensorType& indices) const;
};

// Says how an update is combined with the element that it hits. Updates apply in order, so with
// kNone the last one remains.
enum class ScatterReduction : uint8_t { kNone, kAdd, kMul, kMin, kMax };
std::span<const EnumName<ScatterReduction>> NamesOf(ScatterReduction);

// Gives a copy of x with the updates applied at the positions that GatherElements would read.
struct ScatterElements {
  static constexpr std::string_view kName = "scatter_elements";
  static constexpr Arity kArity = {3, 3};
  int axis = 0;
  ScatterReduction reduction = ScatterReduction::kNone;

  void Attributes(AttributeVisitor& v) {
    v("axis", axis);
    v("reduction", reduction);
  }
  std::optional<Value> Lower(LowerBuilder& b) const { return internal::WidenIndices(*this, b); }
  TensorType Infer(const Inputs& in) const;
};

// Gives a copy of x with the updates applied at the positions that GatherNd would read.
struct ScatterNd {
  static constexpr std::string_view kName = "scatter_nd";
  static constexpr Arity kArity = {3, 3};
  ScatterReduction reduction = ScatterReduction::kNone;

  void Attributes(AttributeVisitor& v) { v("reduction", reduction); }
  std::optional<Value> Lower(LowerBuilder& b) const { return internal::WidenIndices(*this, b); }
  static TensorType Infer(const Inputs& in);
};

// Takes x, and gives the coordinates of its non-zero elements as i64 [rank, count]. Kernels see x
// as bool.
struct NonZero {
  static constexpr std::string_view kName = "non_zero";
  int64_t count = -1;  // If this is negative, lowering counts the elements in the data.

  void Attributes(AttributeVisitor& v) { v("count", count); }
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x) const { return {DType::kI64, {x.rank(), count}}; }
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_TENSOR_INDEX_H_
