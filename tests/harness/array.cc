// Implements the f64 arrays in which references are written.

#include "oarlock/tests/harness/array.h"

#include <algorithm>
#include <utility>

namespace oarlock::test {

void ForEachIndex(const Dims& dims, const std::function<void(const Dims&)>& visit) {
  Dims index = Dims::Filled(dims.size(), 0);
  for (int64_t left = NumElements(dims); left > 0; --left) {
    visit(index);
    for (int axis = dims.size() - 1; axis >= 0 && ++index[axis] == dims[axis]; --axis)
      index[axis] = 0;
  }
}

int64_t Array::Position(const Dims& index) const {
  int64_t position = 0;
  for (int axis = 0; axis < dims.size(); ++axis) {
    position = position * dims[axis] + (dims[axis] == 1 ? 0 : index[axis]);
  }
  return position;
}

Array Array::Zeros(const Dims& dims) { return {dims, std::vector<double>(NumElements(dims))}; }

Array Array::Generate(const Dims& dims, const std::function<double(const Dims&)>& value) {
  Array array{.dims = dims};
  ForEachIndex(dims, [&](const Dims& index) { array.values.push_back(value(index)); });
  return array;
}

Array Array::Of(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  return Generate(tensor.dims(), [&](const Dims& index) {
    return internal::LoadAsDouble(dtype,
                                  tensor.raw() + tensor.layout().Offset(index) * SizeOf(dtype));
  });
}

Array Array::WithRank(int rank) const {
  return {internal::Concatenate(Dims::Filled(rank - dims.size(), 1), dims), values};
}

Array Array::Transposed(const Dims& order) const {
  return Generate(internal::Permute(dims, order), [&](const Dims& index) {
    Dims source = index;
    for (int axis = 0; axis < order.size(); ++axis) source[order[axis]] = index[axis];
    return (*this)(source);
  });
}

Tensor Array::ToTensor(DType dtype, const Layout& layout) const {
  Tensor tensor = Tensor::Empty(dtype, dims, layout);
  const int64_t size = SizeOf(dtype);
  std::byte* data = tensor.mutable_raw();
  const internal::Extent extent = internal::ExtentOf(tensor.desc());
  if (!layout.blocked())
    std::fill(data + extent.begin * size, data + extent.end * size, std::byte{0xff});
  ForEachIndex(dims, [&](const Dims& index) {
    internal::StoreDouble(dtype, (*this)(index), data + layout.Offset(index) * size);
  });
  return tensor;
}

ReferenceFunction Elementwise(std::function<double(double)> function) {
  return [function = std::move(function)](const Arrays& in) {
    Array result = in[0];
    for (double& value : result.values) value = function(value);
    return result;
  };
}

ReferenceFunction Broadcasting(std::function<double(double, double)> function) {
  return [function = std::move(function)](const Arrays& in) {
    const int rank = std::max(in[0].dims.size(), in[1].dims.size());
    const Array a = in[0].WithRank(rank);
    const Array b = in[1].WithRank(rank);
    Dims dims = a.dims;
    for (int axis = 0; axis < rank; ++axis)
      dims[axis] = dims[axis] == 1 ? b.dims[axis] : dims[axis];
    return Array::Generate(dims, [&](const Dims& index) { return function(a(index), b(index)); });
  };
}

}  // namespace oarlock::test
