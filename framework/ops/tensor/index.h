// Ops that read or write at indices, as ONNX's do. They take x, then indices of any integer dtype,
// and a scatter then takes its updates. A negative index counts from the end, and one that is out
// of range is an error. Kernels see i64 indices.
#ifndef OARLOCK_FRAMEWORK_OPS_TENSOR_INDEX_H_
#define OARLOCK_FRAMEWORK_OPS_TENSOR_INDEX_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// The slices of x along `axis`, in the shape of the indices.
struct Gather {
  static constexpr std::string_view kName = "gather";
  int axis = 0;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x, const TensorType& indices) const;
  void Grad(GradBuilder& g) const;
};

// For each index, the element of x at its own position, but for `axis`.
struct GatherElements {
  static constexpr std::string_view kName = "gather_elements";
  int axis = 0;

  void Attributes(AttributeVisitor& v) { v("axis", axis); }
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x, const TensorType& indices) const;
  void Grad(GradBuilder& g) const;
};

// Each row of the indices picks from the first axes of x that follow the batch.
struct GatherNd {
  static constexpr std::string_view kName = "gather_nd";
  int batch_dims = 0;

  void Attributes(AttributeVisitor& v) { v("batch_dims", batch_dims); }
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x, const TensorType& indices) const;
};

// How an update meets what is there. Updates apply in order, so with kNone the last one stays.
enum class ScatterReduction : uint8_t { kNone, kAdd, kMul, kMin, kMax };
std::span<const EnumName<ScatterReduction>> NamesOf(ScatterReduction);

// A copy of x with updates at the places that GatherElements would read.
struct ScatterElements {
  static constexpr std::string_view kName = "scatter_elements";
  static constexpr Arity kArity = {3, 3};
  int axis = 0;
  ScatterReduction reduction = ScatterReduction::kNone;

  void Attributes(AttributeVisitor& v) {
    v("axis", axis);
    v("reduction", reduction);
  }
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const Inputs& in) const;
};

// The same for GatherNd.
struct ScatterNd {
  static constexpr std::string_view kName = "scatter_nd";
  static constexpr Arity kArity = {3, 3};
  ScatterReduction reduction = ScatterReduction::kNone;

  void Attributes(AttributeVisitor& v) { v("reduction", reduction); }
  std::optional<Value> Lower(LowerBuilder& b) const;
  static TensorType Infer(const Inputs& in);
};

// The positions of the elements that are not zero, as i64 [rank, count]. Kernels see bool.
struct NonZero {
  static constexpr std::string_view kName = "non_zero";
  int64_t count = -1;  // Found from the data unless it is given.

  void Attributes(AttributeVisitor& v) { v("count", count); }
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x) const { return {DType::kI64, {x.rank(), count}}; }
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_TENSOR_INDEX_H_
