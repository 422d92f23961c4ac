// Implements the lowerings, type inference and gradient of group and instance normalisation.

#include "oarlock/framework/ops/nn/group_norm.h"

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/nn/layer_norm.h"

namespace oarlock {

void GroupNorm::Attributes(AttributeVisitor& v) {
  v("groups", groups);
  v("epsilon", epsilon);
  v("data_format", data_format);
}

std::optional<Value> GroupNorm::Lower(LowerBuilder& b) const {
  const TensorType& x = b.inputs()[0];
  internal::RequireChannels(x);
  std::vector<Value> operands = internal::AllInputs(b);
  if (operands.size() == 3 || data_format == DataFormat::kNHWC) return std::nullopt;
  // A missing scale becomes ones, and a missing bias zeros.
  while (operands.size() < 3)
    operands.push_back(internal::Filled(b, {x.dtype, {x.dims[1]}}, operands.size() == 1 ? 1 : 0));
  return b.Add(*this, operands);
}

TensorType GroupNorm::Infer(const Inputs& in) const {
  internal::RequireSameDType(in);
  internal::RequireGroups(in[0], groups);
  const Dims channels = {in[0].dims[1]};
  OARLOCK_ENFORCE(in[1].dims == channels && in[2].dims == channels,
                  "the scale and the bias must have ", channels[0], " elements");
  return in[0];
}

// Each group is a row of a layer norm that has no scale of its own.
void GroupNorm::Grad(GradBuilder& g) const {
  using namespace internal;
  const TensorType x = g.inputs()[0];
  const int64_t length = x.dims[1] / groups * NumElements(x.dims.Slice(2, x.rank()));
  const auto as_rows = [&](Value v) { return ReshapeTo(g, v, {x.dims[0] * groups, length}); };
  const Value dy = g.dout(0);
  if (g.wants(0)) {
    const Value scaled = g.Add(Mul{}, {dy, AlongChannels(g, g.in(1), dy)});
    const Value rows =
        g.AddMany(LayerNormGrad{epsilon, {0}},
                  {as_rows(g.in(0)), as_rows(scaled), Filled(g, {x.dtype, {length}}, 1)})[0];
    g.Set(0, ReshapeTo(g, rows, x.dims));
  }
  if (g.wants(1)) g.Set(1, SumPerChannel(g, g.Add(Mul{}, {dy, g.Add(*this, {g.in(0)})})));
  if (g.wants(2)) g.Set(2, SumPerChannel(g, dy));
}

void InstanceNorm::Attributes(AttributeVisitor& v) {
  v("epsilon", epsilon);
  v("data_format", data_format);
}

std::optional<Value> InstanceNorm::Lower(LowerBuilder& b) const {
  const TensorType& x = b.inputs()[0];
  internal::RequireChannels(x);
  const int64_t channels = data_format == DataFormat::kNHWC ? x.dims.back() : x.dims[1];
  return b.Add(GroupNorm{std::max<int64_t>(channels, 1), epsilon, data_format},
               internal::AllInputs(b));
}

}  // namespace oarlock
