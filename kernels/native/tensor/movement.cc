// The kernels that only view or copy data: reshapes, transpose, reorder, expand, concat and the
// gradient of a sum.

#include <algorithm>
#include <cstring>

#include "oarlock/framework/core/reorder.h"
#include "oarlock/framework/ops/math/reduce.h"
#include "oarlock/framework/ops/tensor/shape.h"
#include "oarlock/framework/ops/tensor/slice.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/layout/axis_plans.h"
#include "oarlock/layout/copy.h"
#include "oarlock/layout/views.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// A reshape is always a view. If the input's layout allows none, the input is left to be made
// row-major, which is what Prepared asks for by default.
Prepared PrepareReshape(PrepareContext& p) {
  Prepared prepared(p);
  for (int i = 1; i < p.num_inputs(); ++i) prepared.Want(i, p.input(i).layout);
  const std::optional<Layout> view = ReshapeView(p.input(0), p.output(0).dims);
  if (view) return prepared.Want(0, p.input(0).layout).View(*view);
  return prepared.View(Layout::RowMajor(p.output(0).dims));
}

Prepared PrepareTranspose(const Transpose& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  return Prepared(p).Want(0, x.layout).View(TransposeView(x, OrderOf(op, x.rank())).layout);
}

// Builds a kernel that wants input `input` as `source`, and copies it to an output with the layout
// `target`, broadcasting it if it is smaller.
Prepared PrepareCopy(const PrepareContext& p, int input, const Layout& source,
                     const Layout& target) {
  const Geometry from{p.input(input).dims, source};
  const TensorType& y = p.output(0);
  const LayoutCopy copy(from.dims == y.dims ? from : BroadcastView(from, y.dims), target,
                        SizeOf(y.dtype));
  return Prepared(p).Want(input, source).Give(0, target).Run([=](ExecutionContext& c) {
    copy(c.input(input).raw(), c.output(0).mutable_raw());
  });
}

Prepared PrepareReorder(const Reorder& op, PrepareContext& p) {
  return PrepareCopy(p, 0, p.input(0).layout, op.Target(p.input(0).dims));
}

Prepared PrepareExpand(const Expand&, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Dims& dims = p.output(0).dims;
  if (IsRowMajor(x)) return PrepareCopy(p, 0, Layout::RowMajor(x.dims), Layout::RowMajor(dims));
  return PrepareCopy(p, 0, PlainLike(x), PlainLike(x, dims));
}

// Broadcasts dy, which is input 1, to the dims of x. x is not read, and so may stay as it lies.
Prepared PrepareSumGrad(const ReduceSumGrad&, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  return PrepareCopy(p, 1, PlainLike(x, p.input(1).dims), DenseLike(x)).Want(0, x.layout);
}

Prepared PrepareConcat(const Concat& op, PrepareContext& p) {
  const std::vector<Geometry> inputs(p.inputs().begin(), p.inputs().end());
  const TensorType& output = p.output(0);
  const ConcatPlan plan = PlanConcat(inputs, NormalizeAxis(op.axis, output.rank()), output.dims);
  Prepared prepared(p);
  // `starts` holds the byte offset of each input within a row of the output, and then the row's
  // size.
  std::vector<int64_t> starts = {0};
  for (int i = 0; i < p.num_inputs(); ++i) {
    prepared.Want(i, plan.inputs[i]);
    starts.push_back(starts.back() + plan.widths[i] * SizeOf(output.dtype));
  }
  return prepared.Give(0, plan.output).Run([starts, rows = plan.rows](ExecutionContext& c) {
    std::byte* y = c.output(0).mutable_raw();
    const int64_t width = starts.back();
    ParallelFor(rows * width, 8 * GrainFor(1), [&](int64_t begin, int64_t end) {
      int64_t row = begin / width;
      int i =
          static_cast<int>(std::ranges::upper_bound(starts, begin % width) - starts.begin()) - 1;
      while (begin < end) {
        const int64_t own_width = starts[i + 1] - starts[i];
        const int64_t skip = begin - row * width - starts[i];
        const int64_t bytes = std::min(own_width - skip, end - begin);
        std::memcpy(y + begin, c.input(i).raw() + row * own_width + skip, bytes);
        begin += bytes;
        if (++i == c.num_inputs()) {
          i = 0;
          ++row;
        }
      }
    });
  });
}

Prepared PrepareAppend(const Append& op, PrepareContext& p) {
  const TensorDesc& old = p.input(0);
  const TensorDesc& added = p.input(1);
  const Dims& dims = p.output(0).dims;
  const int axis = NormalizeAxis(op.axis, old.rank());
  const bool has_room = !old.layout.blocked() && !MayOverlapItself({dims, old.layout});
  const Layout layout = has_room ? old.layout : Layout::RowMajor(dims);
  const int64_t size = SizeOf(old.dtype);
  return Prepared(p)
      .Want(0, old.layout)
      .Want(1, added.layout)
      .Give(0, layout)
      .Run([copy_old = LayoutCopy(old, layout, size), copy_added = LayoutCopy(added, layout, size),
            offset = old.dims[axis] * layout.strides()[axis] * size](ExecutionContext& c) {
        std::byte* y = c.output(0).mutable_raw();
        if (y != c.input(0).raw()) copy_old(c.input(0).raw(), y);
        copy_added(c.input(1).raw(), y + offset);
      });
}

}  // namespace

void RegisterMovement(Registry& registry) {
  AddKernels<ReshapeOps>(registry, "view", AllDTypes(),
                         [](const auto&, PrepareContext& p) { return PrepareReshape(p); });
  AddKernel<Transpose>(registry, "view", AllDTypes(), PrepareTranspose);
  AddKernel<Reorder>(registry, "copy", AllDTypes(), PrepareReorder);
  AddKernel<Expand>(registry, "copy", AllDTypes(), PrepareExpand);
  AddKernel<ReduceSumGrad>(registry, "copy", FloatTypes::DTypes(), PrepareSumGrad);
  AddKernel<Concat>(registry, "concat", AllDTypes(), PrepareConcat);
  AddKernel<Append>(registry, "copy", AllDTypes(), PrepareAppend);
}

}  // namespace oarlock::internal::kernels::native
