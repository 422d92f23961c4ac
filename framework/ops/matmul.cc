#include "oarlock/framework/ops/matmul.h"

#include "oarlock/framework/ops/elementwise.h"
#include "oarlock/framework/ops/shape.h"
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
  using internal::ReshapeTo;
  using internal::SumTo;
  const Dims& x = g.inputs()[0].dims;
  const Dims& y = g.inputs()[1].dims;
  const Value dz = g.dout(0);
  if (g.wants(0)) g.Set(0, SumTo(g, g.Add(Matmul{.transpose_y = true}, {dz, g.in(1)}), x));
  if (!g.wants(1)) return;
  const Matmul back{.transpose_x = true};
  if (NumElements(y) != x.back() * y.back())
    return g.Set(1, SumTo(g, g.Add(back, {g.in(0), dz}), y));
  // For one matrix the batch joins the rows, and the product itself sums over it.
  const auto rows = [&](Value v) { return g.Add(Flatten{-1}, {v}); };
  g.Set(1, ReshapeTo(g, g.Add(back, {rows(g.in(0)), rows(dz)}), y));
}

}  // namespace oarlock
