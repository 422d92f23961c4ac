// Implements Dims and the functions on shapes and axes.

#include "oarlock/layout/dims.h"

namespace oarlock {

Dims Dims::Filled(int size, int64_t value) {
  Dims dims;
  for (int i = 0; i < size; ++i) dims.push_back(value);
  return dims;
}

Dims Dims::Iota(int size) {
  Dims dims;
  for (int i = 0; i < size; ++i) dims.push_back(i);
  return dims;
}

void Dims::push_back(int64_t value) {
  if (size_ == kMaxRank) Fail(ErrorCode::kUnsupported, "a rank above the limit of ", kMaxRank);
  values_[size_++] = value;
}

std::string ToString(const Dims& dims) { return "[" + internal::Join(dims, ",") + "]"; }

int64_t NumElements(const Dims& dims) {
  // The overflow check treats a zero dim as 1, because an empty tensor still gets strides that are
  // products of its other dims.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t dim : dims) {
    OARLOCK_ENFORCE(dim >= 0, "shape ", dims, " has a negative dim");
    empty = empty || dim == 0;
    const bool overflow = __builtin_mul_overflow(count, std::max<int64_t>(dim, 1), &count);
    OARLOCK_ENFORCE(!overflow && count <= internal::kMaxElements, "shape ", dims,
                    " is too large: its element count overflows");
  }
  return empty ? 0 : count;
}

int NormalizeAxis(int64_t axis, int rank) {
  OARLOCK_ENFORCE(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

namespace internal {

Dims NormalizeAxes(const Dims& axes, int rank) {
  Dims result;
  for (const int64_t axis : axes) {
    const int normal = NormalizeAxis(axis, rank);
    OARLOCK_ENFORCE(!result.Contains(normal), "axis ", normal, " comes twice in ", axes);
    result.push_back(normal);
  }
  return result;
}

Dims Permute(const Dims& values, const Dims& order) {
  Dims result;
  for (const int64_t from : order) result.push_back(values[from]);
  return result;
}

Dims Inverse(const Dims& order) {
  Dims inverse = order;
  for (int axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Dims MoveToEnd(Dims order, int64_t axis) {
  auto* found = std::ranges::find(order, axis);
  if (found != order.end()) std::rotate(found, found + 1, order.end());
  return order;
}

Dims Concatenate(Dims front, const Dims& back) {
  for (const int64_t value : back) front.push_back(value);
  return front;
}

bool NextIndex(const Dims& dims, Dims& index) {
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    if (++index[axis] < dims[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace internal
}  // namespace oarlock
