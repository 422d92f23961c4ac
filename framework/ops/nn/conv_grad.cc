// Builds the gradients of Conv and ConvTranspose.

#include <algorithm>

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/family.h"
#include "oarlock/framework/ops/nn/conv.h"
#include "oarlock/framework/ops/tensor/slice.h"

namespace oarlock {

using internal::Concatenate;
using internal::Window;

void Conv::Grad(GradBuilder& g) const {
  const Window w = internal::WindowOf(*this, g.inputs()[0].dims, g.inputs()[1].dims);
  const Value dy = g.dout(0);
  if (g.wants(0)) {
    ConvTranspose back{w.strides, Concatenate(w.pads_begin, w.pads_end), w.dilations, groups};
    // The output padding restores the end of the input that lies past the last window.
    for (int i = 0; i < w.rank(); ++i) {
      back.output_padding.push_back((w.input[i] + w.pads_begin[i] + w.pads_end[i] - w.Span(i)) %
                                    w.strides[i]);
    }
    g.Set(0, g.Add(back, {dy, g.in(1)}));
  }
  if (g.wants(1)) g.Set(1, g.Add(ConvWeightsGrad{*this, w.kernel}, {g.in(0), dy}));
  if (g.wants(2)) g.Set(2, internal::SumPerChannel(g, dy));
}

void ConvTranspose::Grad(GradBuilder& g) const {
  if (g.wants(2)) g.Set(2, internal::SumPerChannel(g, g.dout(0)));
  if (g.inputs()[0].dims.Contains(0) || (!g.wants(0) && !g.wants(1))) return;
  Window w = internal::WindowOf(*this, g.inputs()[0].dims, g.inputs()[1].dims);
  // The end of the output may lie past every position that the kernel reaches, and then depends on
  // neither x nor the weights. It is cut off dy if it is a stride or longer, since it would
  // otherwise add windows to the convolution below.
  Slice reached{.axes = Dims::Iota(w.rank() + 2).Slice(2, w.rank() + 2)};
  for (int i = 0; i < w.rank(); ++i) {
    reached.starts.push_back(0);
    reached.ends.push_back(w.output[i] + (w.pads_end[i] <= -w.strides[i] ? w.pads_end[i] : 0));
    w.pads_end[i] = std::max<int64_t>(w.pads_end[i], 0);
    if (reached.ends[i] <= 0) return;
  }
  const Value dy = g.Add(reached, {g.dout(0)});
  const Conv back{w.strides, Concatenate(w.pads_begin, w.pads_end), w.dilations, groups};
  if (g.wants(0)) g.Set(0, g.Add(back, {dy, g.in(1)}));
  if (g.wants(1)) g.Set(1, g.Add(ConvWeightsGrad{back, w.kernel}, {dy, g.in(0)}));
}

void ConvWeightsGrad::Attributes(AttributeVisitor& v) {
  forward.Attributes(v);
  v("kernel", kernel);
}

std::vector<Value> ConvWeightsGrad::Lower(LowerBuilder& b) const {
  return internal::LowerDataFormat(*this, b, {0, 1}, /*gives_image=*/false);
}

TensorType ConvWeightsGrad::Infer(const TensorType& x, const TensorType& dy) const {
  OARLOCK_ENFORCE(x.rank() >= 3 && dy.rank() == x.rank() && kernel.size() == x.rank() - 2,
                  "x and the gradient must have two axes more than the kernel, ", kernel);
  OARLOCK_ENFORCE(forward.groups >= 1, "groups must be 1 or more");
  const TensorType weights{x.dtype, Concatenate({dy.dims[1], x.dims[1] / forward.groups}, kernel)};
  Inputs in;
  in.Add(x);
  in.Add(weights);
  internal::RequireUpstream(dy, forward.Infer(in));
  return weights;
}

}  // namespace oarlock
