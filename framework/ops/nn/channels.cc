// Implements the attributes, type inference and gradients of Lrn and ChannelShuffle.

#include "oarlock/framework/ops/nn/channels.h"

namespace oarlock {

void Lrn::Attributes(AttributeVisitor& v) {
  v("size", size);
  v("alpha", alpha);
  v("beta", beta);
  v("bias", bias);
  v("data_format", data_format);
}

TensorType Lrn::Infer(const TensorType& x) const {
  constexpr int64_t kMaxSize = 1024;  // Each element costs `size` additions.
  internal::RequireChannels(x);
  OARLOCK_ENFORCE(size >= 1 && size <= kMaxSize, "'size' must be from 1 to ", kMaxSize);
  return x;
}

void Lrn::Grad(GradBuilder& g) const { g.Set(0, g.Add(LrnGrad{*this}, {g.in(0), g.dout(0)})); }

TensorType LrnGrad::Infer(const TensorType& x, const TensorType& dy) const {
  internal::RequireUpstream(dy, forward.Infer(x));
  return x;
}

void ChannelShuffle::Attributes(AttributeVisitor& v) {
  v("groups", groups);
  v("data_format", data_format);
}

TensorType ChannelShuffle::Infer(const TensorType& x) const {
  internal::RequireGroups(x, groups);
  return x;
}

void ChannelShuffle::Grad(GradBuilder& g) const {
  g.Set(0, g.Add(ChannelShuffle{g.inputs()[0].dims[1] / groups}, {g.dout(0)}));
}

}  // namespace oarlock
