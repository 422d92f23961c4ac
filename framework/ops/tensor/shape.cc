// Implements the type inference of the reshaping ops, Transpose and Concat.

#include "oarlock/framework/ops/tensor/shape.h"

namespace oarlock {

void Reshape::Attributes(AttributeVisitor& v) {
  v("shape", shape);
  v("allow_zero", allow_zero);
}

TensorType Reshape::Infer(const TensorType& x) const {
  Dims dims = shape;
  int free_axis = -1;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 0 && !allow_zero) {
      OARLOCK_ENFORCE(axis < x.rank(), "shape ", shape, " copies an axis that x does not have");
      dims[axis] = x.dims[axis];
    } else if (dims[axis] == -1) {
      OARLOCK_ENFORCE(free_axis < 0, "shape ", shape, " has more than one -1");
      free_axis = axis;
      dims[axis] = 1;
    }
  }
  const int64_t count = NumElements(x.dims);
  if (free_axis >= 0) {
    OARLOCK_ENFORCE(NumElements(dims) > 0, "the -1 in shape ", shape, " could be any size");
    dims[free_axis] = count / NumElements(dims);
  }
  OARLOCK_ENFORCE(NumElements(dims) == count, "shape ", shape, " does not hold ", count,
                  " elements");
  return {x.dtype, dims};
}

TensorType ReshapeLike::Infer(const TensorType& x, const TensorType& like) {
  return Reshape{.shape = like.dims, .allow_zero = true}.Infer(x);
}

TensorType Flatten::Infer(const TensorType& x) const {
  const int cut = axis == x.rank() ? axis : NormalizeAxis(axis, x.rank());
  return {x.dtype, {NumElements(x.dims.Slice(0, cut)), NumElements(x.dims.Slice(cut, x.rank()))}};
}

TensorType Squeeze::Infer(const TensorType& x) const {
  const Dims dropped = internal::NormalizeAxes(axes, x.rank());
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool drop = axes.empty() ? x.dims[axis] == 1 : dropped.Contains(axis);
    OARLOCK_ENFORCE(!drop || x.dims[axis] == 1, "axis ", axis, " has size ", x.dims[axis],
                    ", not 1");
    if (!drop) dims.push_back(x.dims[axis]);
  }
  return {x.dtype, dims};
}

TensorType Unsqueeze::Infer(const TensorType& x) const {
  const int rank = x.rank() + axes.size();
  const Dims added = internal::NormalizeAxes(axes, rank);
  Dims dims;
  for (int axis = 0, next = 0; axis < rank; ++axis) {
    dims.push_back(added.Contains(axis) ? 1 : x.dims[next++]);
  }
  return {x.dtype, dims};
}

TensorType Transpose::Infer(const TensorType& x) const {
  return {x.dtype, internal::Permute(x.dims, internal::OrderOf(*this, x.rank()))};
}

std::optional<Value> Concat::Lower(LowerBuilder& b) const {
  Infer(b.inputs());  // The empty inputs must be checked too, before they are dropped.
  std::vector<Value> filled;
  for (int i = 0; i < b.inputs().size(); ++i) {
    if (NumElements(b.inputs()[i].dims) > 0) filled.push_back(b.in(i));
  }
  if (filled.empty() || std::ssize(filled) == b.inputs().size()) return std::nullopt;
  return b.Add(*this, filled);
}

TensorType Concat::Infer(const Inputs& in) const {
  internal::RequireSameDType(in);
  const int along = NormalizeAxis(axis, in[0].rank());
  TensorType result = in[0];
  for (int i = 1; i < in.size(); ++i) {
    Dims dims = in[i].dims;
    if (dims.size() == result.rank()) dims[along] = result.dims[along];
    OARLOCK_ENFORCE(dims == result.dims, "shapes ", in[0].dims, " and ", in[i].dims,
                    " differ outside axis ", along);
    result.dims[along] += in[i].dims[along];
    NumElements(result.dims);  // This throws before the sum can overflow.
  }
  return result;
}

namespace internal {

Dims OrderOf(const Transpose& op, int rank) {
  if (op.perm.empty()) {
    Dims reversed = Dims::Iota(rank);
    std::ranges::reverse(reversed);
    return reversed;
  }
  OARLOCK_ENFORCE(op.perm.size() == rank, "perm ", op.perm, " does not fit rank ", rank);
  return NormalizeAxes(op.perm, rank);
}

}  // namespace internal
}  // namespace oarlock
