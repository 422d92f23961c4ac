// Implements the attributes, type inference and gradients of pooling.

#include "oarlock/framework/ops/nn/pool.h"

namespace oarlock {
namespace {

template <class Pool>
internal::Window PoolWindow(const Pool& op, const Dims& x) {
  return internal::ForwardWindow(
      internal::DescribeWindow(x, op.kernel, op.strides, op.dilations, op.pads), op.auto_pad,
      op.ceil_mode ? internal::Overhang::kLastWindow : internal::Overhang::kOnlyWindow);
}

template <class Pool>
TensorType InferPool(const Pool& op, const TensorType& x) {
  const internal::Window window = PoolWindow(op, x.dims);
  return {x.dtype, internal::Concatenate(x.dims.Slice(0, 2), window.output)};
}

template <class Pool>
void VisitPoolAttributes(Pool& op, AttributeVisitor& v) {
  v("kernel", op.kernel);
  v("strides", op.strides);
  v("pads", op.pads);
  v("dilations", op.dilations);
  v("ceil_mode", op.ceil_mode);
  v("auto_pad", op.auto_pad);
  v("data_format", op.data_format);
}

}  // namespace

void MaxPool::Attributes(AttributeVisitor& v) { VisitPoolAttributes(*this, v); }

void AvgPool::Attributes(AttributeVisitor& v) {
  VisitPoolAttributes(*this, v);
  v("count_include_pad", count_include_pad);
}

TensorType MaxPool::Infer(const TensorType& x) const { return InferPool(*this, x); }
TensorType AvgPool::Infer(const TensorType& x) const { return InferPool(*this, x); }

void MaxPool::Grad(GradBuilder& g) const {
  g.Set(0, g.Add(PoolGrad<MaxPool>{*this}, {g.in(0), g.dout(0)}));
}
void AvgPool::Grad(GradBuilder& g) const {
  g.Set(0, g.Add(PoolGrad<AvgPool>{*this}, {g.in(0), g.dout(0)}));
}

internal::Pooling internal::PoolingOf(const MaxPool& op, const Dims& x) {
  return {.window = PoolWindow(op, x), .max = true};
}

internal::Pooling internal::PoolingOf(const AvgPool& op, const Dims& x) {
  return {.window = PoolWindow(op, x), .count_include_pad = op.count_include_pad};
}

}  // namespace oarlock
