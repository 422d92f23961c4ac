// Implements the lowering, type inference and gradient of Matmul.

#include "oarlock/framework/ops/math/matmul.h"

#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/tensor/shape.h"
#include "oarlock/layout/broadcast.h"

namespace oarlock {

void Matmul::Attributes(AttributeVisitor& v) {
  v("transpose_x", transpose_x);
  v("transpose_y", transpose_y);
}

std::optional<Value> Matmul::Lower(LowerBuilder& b) const {
  const Inputs& in = b.inputs();
  OARLOCK_ENFORCE(in[0].rank() > 0 && in[1].rank() > 0, "an operand is a scalar");
  if (transpose_x || transpose_y) {
    const auto operand = [&](int i, bool transpose) {
      const int rank = in[i].rank();
      if (!transpose || rank == 1) return b.in(i);
      Dims perm = Dims::Iota(rank);
      std::swap(perm[rank - 2], perm[rank - 1]);
      return b.Add(Transpose{perm}, {b.in(i)});
    };
    return b.Add(Matmul{}, {operand(0, transpose_x), operand(1, transpose_y)});
  }
  if (in[0].rank() == 1) {
    const Value row = b.Add(Unsqueeze{{0}}, {b.in(0)});
    return b.Add(Squeeze{{in[1].rank() == 1 ? -1 : -2}}, {b.Add(Matmul{}, {row, b.in(1)})});
  }
  if (in[1].rank() == 1) {
    const Value column = b.Add(Unsqueeze{{1}}, {b.in(1)});
    return b.Add(Squeeze{{-1}}, {b.Add(Matmul{}, {b.in(0), column})});
  }
  return internal::AlignOperands(Matmul{}, -1, b);
}

TensorType Matmul::Infer(const TensorType& x, const TensorType& y) {
  internal::RequireSameDType(x, y);
  const int batch = x.rank() - 2;
  OARLOCK_ENFORCE(x.dims.back() == y.dims[batch], "x has ", x.dims.back(), " columns, but y has ",
                  y.dims[batch], " rows");
  const Dims dims = internal::BroadcastDims(x.dims.Slice(0, batch), y.dims.Slice(0, batch));
  return {x.dtype, internal::Concatenate(dims, {x.dims[batch], y.dims.back()})};
}

void Matmul::Grad(GradBuilder& g) {
  const Value dz = g.dout(0);
  const int batch = g.type(dz).rank() - 2;
  for (const int operand : {0, 1}) {
    if (!g.wants(operand)) continue;
    const Dims own = g.inputs()[operand].dims;
    const Dims shared =
        internal::AxesThatDiffer(own.Slice(0, batch), g.type(dz).dims.Slice(0, batch));
    std::vector<Value> pair = {g.in(0), g.in(1)};
    pair[operand] = dz;
    if (shared.empty()) {
      g.Set(operand, g.Add(Matmul{.transpose_x = operand == 1, .transpose_y = operand == 0}, pair));
      continue;
    }
    // The operand was broadcast along the `shared` batch axes, so its gradient must be summed over
    // them. Merging them into the axis that the product sums over lets one matmul do that too.
    Dims perm;
    for (int axis = 0; axis < batch; ++axis) {
      if (!shared.Contains(axis)) perm.push_back(axis);
    }
    const int kept = perm.size();
    perm = internal::Concatenate(internal::Concatenate(perm, shared),
                                 {batch + 1 - operand, batch + operand});
    for (Value& factor : pair) {
      factor = g.Add(Transpose{perm}, {factor});
      const Dims dims = g.type(factor).dims;
      factor = internal::ReshapeTo(
          g, factor,
          internal::Concatenate(dims.Slice(0, kept),
                                {NumElements(dims.Slice(kept, batch + 1)), dims.back()}));
    }
    g.Set(operand, internal::ReshapeTo(g, g.Add(Matmul{.transpose_x = true}, pair), own));
  }
}

}  // namespace oarlock
