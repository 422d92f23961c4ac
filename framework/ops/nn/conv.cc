// Implements the lowering and type inference of Conv and ConvTranspose.

#include "oarlock/framework/ops/nn/conv.h"

namespace oarlock {

namespace {

// Returns the window that the attributes describe, without its output. Paddle's SAME ignores
// dilations.
template <class T>
internal::Window ConvWindow(const T& op, const Dims& x, const Dims& weights) {
  OARLOCK_ENFORCE(x.size() >= 3 && weights.size() == x.size(),
                  "x and the weights must have one rank, of 3 or more");
  return internal::DescribeWindow(x, weights.Slice(2, weights.size()), op.strides,
                                  op.auto_pad == AutoPad::kSame ? Dims{} : op.dilations, op.pads);
}

template <class T>
void VisitConvAttributes(T& op, AttributeVisitor& v) {
  v("strides", op.strides);
  v("pads", op.pads);
  v("dilations", op.dilations);
  v("groups", op.groups);
  v("auto_pad", op.auto_pad);
  v("data_format", op.data_format);
}

// Checks the dtypes and the bias, and returns the type of a result with `channels` channels.
TensorType ConvResultType(const Inputs& in, int64_t channels, const internal::Window& window) {
  internal::RequireSameDType(in);
  OARLOCK_ENFORCE(in.size() < 3 || in[2].dims == Dims{channels}, "the bias must have shape ",
                  Dims{channels});
  return {in[0].dtype, internal::Concatenate({in[0].dims[0], channels}, window.output)};
}

}  // namespace

internal::Window internal::WindowOf(const Conv& op, const Dims& x, const Dims& weights) {
  return ForwardWindow(ConvWindow(op, x, weights), op.auto_pad);
}

internal::Window internal::WindowOf(const ConvTranspose& op, const Dims& x, const Dims& weights) {
  return TransposedWindow(ConvWindow(op, x, weights), op.auto_pad, op.output_padding,
                          op.output_shape);
}

void Conv::Attributes(AttributeVisitor& v) { VisitConvAttributes(*this, v); }

void ConvTranspose::Attributes(AttributeVisitor& v) {
  VisitConvAttributes(*this, v);
  v("output_padding", output_padding);
  v("output_shape", output_shape);
}

// Drops the dilations that AutoPad::kSame ignores. Fusion patterns replace `auto_pad` by explicit
// pads, after which those dilations would wrongly take effect.
std::optional<Value> Conv::Lower(LowerBuilder& b) const {
  if (auto_pad != AutoPad::kSame || dilations.empty()) return std::nullopt;
  Conv undilated = *this;
  undilated.dilations = {};
  std::vector<Value> inputs = {b.in(0), b.in(1)};
  if (b.inputs().size() == 3) inputs.push_back(b.in(2));
  return b.Add(undilated, inputs);
}

TensorType Conv::Infer(const Inputs& in) const {
  const Dims& x = in[0].dims;
  const Dims& w = in[1].dims;
  const internal::Window window = internal::WindowOf(*this, x, w);
  OARLOCK_ENFORCE(groups >= 1 && w[0] % groups == 0, groups, " groups do not divide ", w[0],
                  " output channels");
  OARLOCK_ENFORCE(x[1] % groups == 0 && x[1] / groups == w[1], "x has ", x[1],
                  " channels, but the weights take ", w[1], " in each of ", groups, " groups");
  return ConvResultType(in, w[0], window);
}

TensorType ConvTranspose::Infer(const Inputs& in) const {
  const Dims& x = in[0].dims;
  const Dims& w = in[1].dims;
  const internal::Window window = internal::WindowOf(*this, x, w);
  OARLOCK_ENFORCE(x[1] == w[0], "x has ", x[1], " channels, but the weights take ", w[0]);
  OARLOCK_ENFORCE(groups >= 1 && w[0] % groups == 0, groups, " groups do not divide ", w[0],
                  " input channels");
  return ConvResultType(in, NumElements({w[1], groups}), window);
}

}  // namespace oarlock
