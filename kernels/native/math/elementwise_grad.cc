// The kernels for the gradients of the activations and of prelu.

#include "oarlock/framework/ops/math/activation_grad.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/common/sums.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/layout/broadcast.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

Prepared PrepareActivationGrad(const Unary& function, PrepareContext& p) {
  const TensorDesc& saved = p.input(0);
  const Layout layout = DenseLike(saved);
  Prepared prepared(p);
  for (const int i : {1, 0}) prepared.Want(i, layout).MayAlias(0, i);
  return prepared.Give(0, layout)
      .Implementation(SimdName())
      .Run([function, size = SizeOf(saved.dtype),
            loop = SimdActivationGrad(saved.dtype)](ExecutionContext& c) {
        std::byte* dx = c.output(0).mutable_raw();
        ParallelFor(c.output(0).size(), GrainFor(1), [&](int64_t begin, int64_t end) {
          loop(function, c.input(0).raw() + begin * size, c.input(1).raw() + begin * size,
               dx + begin * size, end - begin);
        });
      });
}

// Computes the gradients of x (output 0) and of the slopes (output 1) from x, the slopes and dy. An
// output that is not wanted is empty. The operands of the loops are dy, x and the slopes.
template <class T>
void PreluBackward(const std::vector<Loop>& loops, int threads, ExecutionContext& c) {
  const int64_t slopes = c.output(1).size();
  const Totals totals(c.scratch<double>(), threads, slopes);
  const bool one_slope = loops.back().strides[2] == 0;
  ParallelFor(c.input(0).size(), GrainFor(2), [&](int64_t begin, int64_t end, int worker) {
    ForEachRun(loops, begin, end, [&](const Offsets& at, int64_t count) {
      const T* x = c.input(0).raw<T>() + at[0];
      const T* dy = c.input(2).raw<T>() + at[0];
      if (slopes > 0) {
        const auto terms = Read(dy, count) * Read(x, count).min(T{0});
        if (one_slope) {
          totals.Of(worker)[at[2]] += Total(terms);
        } else {
          totals.Of(worker).segment(at[2], count) += terms.template cast<double>();
        }
      }
      if (c.output(0).size() == 0) return;
      const T* slope = c.input(1).raw<T>() + at[2];
      T* dx = c.output(0).mutable_raw<T>() + at[0];
      const auto run = [&](const auto& slope_at) {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) {
          const T below = slope_at(i);
          dx[i] = dy[i] * (x[i] > 0 ? T{1} : below);
        }
      };
      one_slope ? run([only = *slope](int64_t) { return only; })
                : run([&](int64_t i) { return slope[i]; });
    });
  });
  Write<T>(c.output(1)) = totals.Sum().cast<T>();
}

Prepared PreparePreluGrad(const PreluGrad&, PrepareContext& p) {
  Prepared prepared(p);
  std::vector<Loop> loops(1);
  if (!p.input(0).dims.Contains(0)) {
    const BroadcastPlan plan = PlanBroadcast(p.input(0), p.input(1));
    loops = plan.loops;
    prepared.Want(0, plan.output).Want(1, plan.inputs[1]).Want(2, plan.output).MayAlias(0, 2);
    for (const int i : {0, 1}) {
      if (IsWanted(p.output(i))) prepared.Give(i, plan.inputs[i]);
    }
  }
  return prepared.Scratch(Totals::Bytes(p.threads(), NumElements(p.output(1).dims)))
      .Run([loops, threads = p.threads()](ExecutionContext& c) {
        FloatTypes::Dispatch(c.input(0).dtype(),
                             [&]<class T>() { PreluBackward<T>(loops, threads, c); });
      });
}

}  // namespace

void RegisterElementwiseGrads(Registry& registry) {
  AddKernels<ActivationGradOps>(registry, "activation", FloatTypes::DTypes(),
                                [](const auto& op, PrepareContext& p) {
                                  return PrepareActivationGrad(op.forward.Function(), p);
                                });
  AddKernel<PreluGrad>(registry, "elementwise", FloatTypes::DTypes(), PreparePreluGrad);
}

}  // namespace oarlock::internal::kernels::native
