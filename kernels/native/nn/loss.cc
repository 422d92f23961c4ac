// The kernel for the negative log-likelihood loss and its gradient.

#include "oarlock/framework/ops/nn/loss.h"

#include <algorithm>

#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// Fills the output with zeros, and calls `body(output, sample, offset in x)` for each sample that
// is not ignored.
template <class T, class Body>
void ForEachLabel(const NllLoss& op, const AxisSplit& split, ExecutionContext& c,
                  const Body& body) {
  T* y = c.output(0).mutable_raw<T>();
  ParallelFor(c.output(0).size(), GrainFor(1),
              [&](int64_t begin, int64_t end) { std::fill(y + begin, y + end, T{0}); });
  for (int64_t i = 0; i < c.input(1).size(); ++i) {
    const int64_t label = c.input(1).raw<int64_t>()[i];
    if (label == op.ignore_index) continue;
    OARLOCK_ENFORCE(label >= 0 && label < split.length, "label ", label, " is not one of the ",
                    split.length, " classes, nor ignore_index, which is ", op.ignore_index);
    body(y, i, (i / split.inner * split.length + label) * split.inner + i % split.inner);
  }
}

// Serves both ops. The forward op has the inputs x and labels, and the gradient has dy as well.
Prepared PrepareNllLoss(const NllLoss& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const int axis = NormalizeAxis(op.axis, x.rank());
  const Geometry dense{x.dims, PlainLike(x)};
  const Layout samples = Layout::Ordered(p.input(1).dims, AxisOrder(dense));
  const AxisSplit split = x.dims.Contains(0) ? AxisSplit{1, 0, 1} : SplitAround(dense, axis);
  Prepared prepared(p);
  for (int i = 1; i < p.num_inputs(); ++i) prepared.Want(i, samples);
  const bool back = p.num_inputs() == 3;
  return prepared.Want(0, back ? x.layout : dense.layout)
      .Give(0, back ? dense.layout : samples)
      .Run([=](ExecutionContext& c) {
        FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() {
          ForEachLabel<T>(op, split, c, [&](T* y, int64_t sample, int64_t at) {
            y[back ? at : sample] = -(back ? c.input(2).raw<T>()[sample] : c.input(0).raw<T>()[at]);
          });
        });
      });
}

}  // namespace

void RegisterLoss(Registry& registry) {
  AddKernel<NllLoss>(registry, "nll_loss", FloatTypes::DTypes(), PrepareNllLoss);
  AddKernel<NllLossGrad>(
      registry, "nll_loss", FloatTypes::DTypes(),
      [](const NllLossGrad& op, PrepareContext& p) { return PrepareNllLoss(op.forward, p); });
}

}  // namespace oarlock::internal::kernels::native
