// Implements the helpers that lowerings and gradients share.

#include "oarlock/framework/ops/building.h"

#include "oarlock/framework/ops/math/reduce.h"
#include "oarlock/framework/ops/tensor/cast.h"
#include "oarlock/framework/ops/tensor/shape.h"
#include "oarlock/framework/ops/tensor/slice.h"

namespace oarlock::internal {

Value Filled(OpBuilder& b, const TensorType& type, double value) {
  return b.Add(Expand{type.dims}, {b.Constant(ScalarTensor(type.dtype, value, type.rank()))});
}

Value ScalarLike(OpBuilder& b, Value like, double value) {
  return b.Constant(ScalarTensor(b.type(like).dtype, value));
}

Value Widened(OpBuilder& b, Value x) {
  return IsHalf(b.type(x).dtype) ? b.Add(Cast{DType::kF32}, {x}) : x;
}

Value ReshapeTo(OpBuilder& b, Value x, const Dims& dims) {
  return b.Add(Reshape{.shape = dims, .allow_zero = true}, {x});
}

Dims AxesThatDiffer(const Dims& a, const Dims& b) {
  Dims axes;
  for (int axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) axes.push_back(axis);
  }
  return axes;
}

Value SumTo(OpBuilder& b, Value x, const Dims& dims) {
  const Dims axes = AxesThatDiffer(b.type(x).dims, dims);
  return axes.empty() ? x : b.Add(ReduceSum{axes, true}, {x});
}

Value AlongChannels(OpBuilder& b, Value vector, Value like) {
  Dims dims = Dims::Filled(b.type(like).rank(), 1);
  dims[1] = b.type(like).dims[1];
  return ReshapeTo(b, vector, dims);
}

Value SumPerChannel(OpBuilder& b, Value x) {
  const int rank = b.type(x).rank();
  return b.Add(ReduceSum{Concatenate({0}, Dims::Iota(rank).Slice(2, rank))}, {x});
}

std::vector<Value> LowerDataFormat(const Op& op, OpBuilder& b, const Dims& images,
                                   bool gives_image) {
  if (op.attributes().at("data_format") == "NCHW") return {};
  std::vector<Value> values(b.inputs().size());
  for (int i = 0; i < b.inputs().size(); ++i) {
    values[i] = images.Contains(i)
                    ? b.Add(Transpose{Inverse(ChannelsLastOrder(b.inputs()[i].rank()))}, {b.in(i)})
                    : b.in(i);
  }
  values = b.AddMany(op.With({{"data_format", "NCHW"}}), values);
  if (gives_image)
    values[0] = b.Add(Transpose{ChannelsLastOrder(b.type(values[0]).rank())}, {values[0]});
  return values;
}

std::vector<Value> AllInputs(const OpBuilder& b) {
  std::vector<Value> values(b.inputs().size());
  for (int i = 0; i < b.inputs().size(); ++i) values[i] = b.in(i);
  return values;
}

Dims WantedInputs(const GradBuilder& g, int count) {
  Dims wanted;
  for (int i = 0; i < count; ++i) {
    if (g.wants(i)) wanted.push_back(i);
  }
  return wanted;
}

void SetGradients(GradBuilder& g, const std::vector<Value>& gradients) {
  for (int i = 0; i < std::ssize(gradients); ++i) g.Set(i, gradients[i]);
}

}  // namespace oarlock::internal
