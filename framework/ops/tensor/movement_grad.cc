// Builds the gradients of the ops that move elements without computing on them.

#include <utility>
#include <vector>

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/tensor/index.h"
#include "oarlock/framework/ops/tensor/pad.h"
#include "oarlock/framework/ops/tensor/shape.h"
#include "oarlock/framework/ops/tensor/slice.h"

namespace oarlock {
namespace {

using internal::Filled;
using internal::ReshapeTo;

// Returns the gradient of a gather along `axis`, where the gathered tensor had `size` positions. It
// adds each slice of `dy` at the position that `indices` names for it.
Value ScatterAdd(GradBuilder& g, Value dy, int axis, Value indices, int64_t size) {
  TensorType x = g.type(dy);
  Dims along = Dims::Filled(x.rank(), 1);
  along[axis] = x.dims[axis];
  const Value everywhere = g.Add(Expand{x.dims}, {ReshapeTo(g, indices, along)});
  x.dims[axis] = size;
  return g.Add(ScatterElements{axis, ScatterReduction::kAdd}, {Filled(g, x, 0), everywhere, dy});
}

// Returns the constant i64 vector start, start + step, ... with `count` elements.
Value Arange(GradBuilder& g, int64_t start, int64_t step, int64_t count) {
  std::vector<int64_t> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = start + i * step;
  return g.Constant(Tensor::FromVector<int64_t>({count}, values));
}

}  // namespace

void Reshape::Grad(GradBuilder& g) { g.Set(0, ReshapeTo(g, g.dout(0), g.inputs()[0].dims)); }

void Transpose::Grad(GradBuilder& g) const {
  g.Set(0, g.Add(Transpose{internal::Inverse(internal::OrderOf(*this, g.inputs()[0].rank()))},
                 {g.dout(0)}));
}

void Concat::Grad(GradBuilder& g) const {
  ConcatGrad part{NormalizeAxis(axis, g.inputs()[0].rank())};
  for (int i = 0; i < g.inputs().size(); ++i, part.start += part.size) {
    part.size = g.inputs()[i].dims[part.axis];
    if (g.wants(i)) g.Set(i, g.Add(part, {g.dout(0)}));
  }
}

void ConcatGrad::Attributes(AttributeVisitor& v) {
  v("axis", axis);
  v("start", start);
  v("size", size);
}

TensorType ConcatGrad::Infer(const TensorType& dy) const {
  TensorType part = dy;
  int64_t& length = part.dims[NormalizeAxis(axis, dy.rank())];
  OARLOCK_ENFORCE(start >= 0 && size >= 0 && size <= length - start, size, " indices from ", start,
                  " on do not fit axis ", axis);
  length = size;
  return part;
}

void Slice::Grad(GradBuilder& g) const {
  const Dims& x = g.inputs()[0].dims;
  const internal::Selection s = internal::SelectionOf(*this, x);
  Value dy = g.dout(0);
  Pad rest{std::vector<int64_t>(2 * x.size())};
  for (int axis = 0; axis < x.size(); ++axis) {
    if (s.steps[axis] != 1) {
      dy = ScatterAdd(g, dy, axis, Arange(g, s.starts[axis], s.steps[axis], s.counts[axis]),
                      x[axis]);
    } else {
      rest.pads[axis] = s.starts[axis];
      rest.pads[x.size() + axis] = x[axis] - s.starts[axis] - s.counts[axis];
    }
  }
  g.Set(0, g.type(dy).dims == x ? dy : g.Add(rest, {dy}));
}

void Expand::Grad(GradBuilder& g) { g.Set(0, internal::SumTo(g, g.dout(0), g.inputs()[0].dims)); }

void Tile::Grad(GradBuilder& g) const {
  Value dy = g.dout(0);
  for (int axis = 0; axis < repeats.size(); ++axis) {
    if (repeats[axis] == 1) continue;
    const int64_t size = g.inputs()[0].dims[axis];
    dy = ScatterAdd(g, dy, axis, g.Add(Tile{{repeats[axis]}}, {Arange(g, 0, 1, size)}), size);
  }
  g.Set(0, dy);
}

void Pad::Grad(GradBuilder& g) const {
  const Dims& x = g.inputs()[0].dims;
  Value dy = g.dout(0);
  if (mode == PadMode::kConstant) {
    Pad back{pads};
    for (int64_t& amount : back.pads) amount = -amount;
    return g.Set(0, g.Add(back, {dy}));
  }
  for (int axis = 0; axis < x.size(); ++axis) {
    // Padding the list of an axis's positions in the same mode shows which position each output
    // copies.
    const Pad line{{pads[axis], pads[x.size() + axis]}, mode};
    if (line.pads[0] != 0 || line.pads[1] != 0)
      dy = ScatterAdd(g, dy, axis, g.Add(line, {Arange(g, 0, 1, x[axis])}), x[axis]);
  }
  g.Set(0, dy);
}

void Gather::Grad(GradBuilder& g) const {
  Dims dims = g.inputs()[0].dims;
  const int along = NormalizeAxis(axis, dims.size());
  const int64_t size = std::exchange(dims[along], NumElements(g.inputs()[1].dims));
  g.Set(0, ScatterAdd(g, ReshapeTo(g, g.dout(0), dims), along, g.in(1), size));
}

void GatherElements::Grad(GradBuilder& g) const {
  g.Set(0, g.Add(ScatterElements{axis, ScatterReduction::kAdd},
                 {Filled(g, g.inputs()[0], 0), g.in(1), g.dout(0)}));
}

}  // namespace oarlock
