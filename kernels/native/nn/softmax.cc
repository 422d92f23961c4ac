// The kernel for softmax, log-softmax and their gradients. Its loops are in common/simd/softmax.cc.

#include "oarlock/framework/ops/nn/softmax.h"

#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/lines.h"

namespace oarlock::internal::kernels::native {
namespace {

// Serves all four ops. A forward op has the input x, and a gradient has the inputs y and dy.
Prepared PrepareSoftmax(bool log, int op_axis, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const int axis = SoftmaxAxis(op_axis, x.rank());
  const Layout layout = SplittableLike(x, axis);
  const AxisSplit split = SplitAround({x.dims, layout}, axis);
  const SoftmaxLoop loop = SimdSoftmax(x.dtype);
  const int64_t size = SizeOf(x.dtype);

  Prepared prepared(p);
  for (int i = 0; i < p.num_inputs(); ++i) prepared.Want(i, layout).MayAlias(0, i);
  return prepared.Give(0, layout).Implementation(SimdName()).Run([=](ExecutionContext& c) {
    // A slab is [length, inner]. Narrow or short slabs are not split by columns, but go to the
    // threads whole.
    const bool whole = split.inner < 32 || split.length * split.inner <= kShortSlab;
    const auto run = [&](int64_t offset, int64_t count) {
      loop({.log = log,
            .x = c.input(0).raw() + offset * size,
            .dy = c.num_inputs() == 2 ? c.input(1).raw() + offset * size : nullptr,
            .y = c.output(0).mutable_raw() + offset * size,
            .slabs = whole ? count : 1,
            .count = whole ? split.inner : count,
            .length = split.length,
            .stride = split.inner});
    };
    ParallelLines(whole ? AxisSplit{split.outer, split.length * split.inner, 1} : split, run);
  });
}

}  // namespace

void RegisterSoftmax(Registry& registry) {
  const auto prepare = [](const auto& op, PrepareContext& p) {
    return PrepareSoftmax(op.kLog, op.axis, p);
  };
  AddKernels<SoftmaxOps>(registry, "softmax", FloatTypes::DTypes(), prepare);
  AddKernels<SoftmaxGradOps>(registry, "softmax", FloatTypes::DTypes(), prepare);
}

}  // namespace oarlock::internal::kernels::native
