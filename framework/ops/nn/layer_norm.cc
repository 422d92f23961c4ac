// Implements the lowering, type inference and gradient of LayerNorm.

#include "oarlock/framework/ops/nn/layer_norm.h"

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/tensor/shape.h"

namespace oarlock {

std::optional<Value> LayerNorm::Lower(LowerBuilder& b) const {
  using internal::ReshapeTo;
  const Inputs& in = b.inputs();
  const Dims& x = in[0].dims;
  const int first = NormalizeAxis(axis, x.size());
  const bool last = first == x.size() - 1;
  if (last && in.size() == 3 && in[1].rank() == 1 && in[2].rank() == 1) return std::nullopt;

  // Merge the normalised axes into one. A missing scale becomes ones, and a missing bias zeros.
  const Dims row = {NumElements(x.Slice(first, x.size()))};
  std::vector<Value> operands = {
      last ? b.in(0) : ReshapeTo(b, b.in(0), internal::Concatenate(x.Slice(0, first), row))};
  for (const int i : {1, 2}) {
    operands.push_back(i < in.size() ? b.Add(Reshape{{-1}}, {b.in(i)})
                                     : internal::Filled(b, {in[0].dtype, row}, i == 1 ? 1 : 0));
  }
  const Value y = b.Add(LayerNorm{.epsilon = epsilon}, operands);
  return last ? y : ReshapeTo(b, y, x);
}

TensorType LayerNorm::Infer(const Inputs& in) {
  internal::RequireSameDType(in);
  const Dims row = {in[0].dims.back()};
  OARLOCK_ENFORCE(in[1].dims == row && in[2].dims == row, "the scale and the bias must have ",
                  row[0], " elements");
  return in[0];
}

void LayerNorm::Grad(GradBuilder& g) const {
  internal::SetGradients(g, g.AddMany(LayerNormGrad{epsilon, internal::WantedInputs(g, 3)},
                                      {g.in(0), g.dout(0), g.in(1)}));
}

std::vector<TensorType> LayerNormGrad::Infer(const Inputs& in) const {
  using internal::IfWanted;
  internal::RequireSameDType(in);
  internal::RequireUpstream(in[1], in[0]);
  OARLOCK_ENFORCE(in[0].rank() > 0 && in[2].dims == Dims{in[0].dims.back()},
                  "the scale must be a vector as long as the last axis");
  return {IfWanted(wanted, 0, in[0]), IfWanted(wanted, 1, in[2]), IfWanted(wanted, 2, in[2])};
}

TensorType internal::RmsNorm::Infer(const Inputs& in) {
  RequireSameDType(in);
  OARLOCK_ENFORCE(in[0].rank() > 0, "x is a scalar");
  OARLOCK_ENFORCE(in.size() == 1 || NumElements(in[1].dims) == in[0].dims.back(),
                  "the scale must have ", in[0].dims.back(), " elements");
  return in[0];
}

}  // namespace oarlock
