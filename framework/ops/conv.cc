#include "oarlock/framework/ops/conv.h"

namespace oarlock {

internal::Window internal::WindowOf(const Conv& op, const Dims& x, const Dims& weights) {
  OARLOCK_ENFORCE(x.size() >= 3 && weights.size() == x.size(),
                  "x and the weights must have one rank, of 3 or more");
  const Dims kernel = weights.Slice(2, weights.size());
  return Slide(DescribeWindow(x, kernel, op.strides, op.dilations, op.pads), op.auto_pad);
}

void Conv::Attributes(AttributeVisitor& v) {
  v("strides", strides);
  v("pads", pads);
  v("dilations", dilations);
  v("groups", groups);
  v("auto_pad", auto_pad);
  v("data_format", data_format);
}

TensorType Conv::Infer(const Inputs& in) const {
  internal::RequireSameDType(in);
  const Dims& x = in[0].dims;
  const Dims& w = in[1].dims;
  const internal::Window window = internal::WindowOf(*this, x, w);
  OARLOCK_ENFORCE(groups >= 1 && w[0] % groups == 0, groups, " groups do not divide ", w[0],
                  " output channels");
  OARLOCK_ENFORCE(x[1] % groups == 0 && x[1] / groups == w[1], "x has ", x[1],
                  " channels, but the weights take ", w[1], " in each of ", groups, " groups");
  OARLOCK_ENFORCE(in.size() < 3 || in[2].dims == Dims{w[0]}, "the bias must have shape ",
                  Dims{w[0]});
  return {in[0].dtype, internal::Concatenate({x[0], w[0]}, window.output)};
}

}  // namespace oarlock
