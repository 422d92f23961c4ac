// Kernels that compute nothing, and so take every dtype: views, reorder, expand and concat.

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

// Where no view fits, the row-major input that Prepared asks for by default has one.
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

Prepared PrepareReorder(const Reorder& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Layout target = op.Target(x.dims);
  return Prepared(p)
      .Want(0, x.layout)
      .Give(0, target)
      .Run([copy = LayoutCopy(x, target, SizeOf(x.dtype))](ExecutionContext& c) {
        copy(c.input(0).raw(), c.output(0).mutable_raw());
      });
}

Prepared PrepareExpand(const Expand&, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Dims& dims = p.output(0).dims;
  const Layout input = IsRowMajor(x) ? Layout::RowMajor(x.dims) : PlainLike(x);
  const Layout output = IsRowMajor(x) ? Layout::RowMajor(dims) : PlainLike(x, dims);
  return Prepared(p).Want(0, input).Give(0, output).Run(
      [copy = LayoutCopy(BroadcastView({x.dims, input}, dims), output, SizeOf(x.dtype))](
          ExecutionContext& c) { copy(c.input(0).raw(), c.output(0).mutable_raw()); });
}

Prepared PrepareSumGrad(const ReduceSumGrad&, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Geometry dy{p.input(1).dims, PlainLike(x, p.input(1).dims)};
  return Prepared(p)
      .Want(0, x.layout)
      .Want(1, dy.layout)
      .Give(0, DenseLike(x))
      .Run([copy = LayoutCopy(BroadcastView(dy, x.dims), DenseLike(x), SizeOf(x.dtype))](
               ExecutionContext& c) { copy(c.input(1).raw(), c.output(0).mutable_raw()); });
}

Prepared PrepareConcat(const Concat& op, PrepareContext& p) {
  const std::vector<Geometry> inputs(p.inputs().begin(), p.inputs().end());
  const TensorType& output = p.output(0);
  const ConcatPlan plan = PlanConcat(inputs, NormalizeAxis(op.axis, output.rank()), output.dims);
  Prepared prepared(p);
  // In bytes: where each input starts within a row of the output, and where the row ends.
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

}  // namespace

void RegisterMovement(Registry& registry) {
  ReshapeOps::ForEach([&]<class T>() {
    registry.AddKernel<T>(kNativeBackend, "view", AllDTypes(),
                          [](const T&, PrepareContext& p) { return PrepareReshape(p); });
  });
  registry.AddKernel<Transpose>(kNativeBackend, "view", AllDTypes(), PrepareTranspose);
  registry.AddKernel<Reorder>(kNativeBackend, "copy", AllDTypes(), PrepareReorder);
  registry.AddKernel<Expand>(kNativeBackend, "copy", AllDTypes(), PrepareExpand);
  registry.AddKernel<ReduceSumGrad>(kNativeBackend, "copy", FloatTypes::DTypes(), PrepareSumGrad);
  registry.AddKernel<Concat>(kNativeBackend, "concat", AllDTypes(), PrepareConcat);
}

}  // namespace oarlock::internal::kernels::native
