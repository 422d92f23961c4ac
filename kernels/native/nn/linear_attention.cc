// The kernel for linear attention. Each task takes one head through all the steps.

#include <algorithm>

#include "oarlock/framework/ops/nn/linear_attention.h"
#include "oarlock/kernels/common/sums.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

template <class T>
void RunLinearHead(const LinearAttention& op, ExecutionContext& c, int64_t sample, int64_t head,
                   T* scratch) {
  using enum LinearAttention::Input;
  const Dims& dims = c.input(kState).dims();
  const int64_t heads = dims[1];
  const int64_t rows = dims[2];
  const int64_t width = dims[3];
  const int64_t steps = c.input(kQueries).dims()[1];
  const int64_t group = c.input(kQueries).dims()[2] / heads;
  const int64_t offset = (sample * heads + head) * rows * width;
  T* state = c.output(1).mutable_raw<T>() + offset;
  std::copy_n(c.input(kState).raw<T>() + offset, rows * width, state);
  const auto row = [&](int64_t i) { return Write(state + i * width, width); };

  auto update = Write(scratch, width);
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t at = (sample * steps + step) * heads + head;
    const T* key = c.input(kKeys).raw<T>() + at * rows;
    update = Read(c.input(kValues).raw<T>() + at * width, width);
    for (int64_t i = 0; i < rows; ++i) {
      row(i) *= c.input(kDecay).raw<T>()[at * rows + i];
      if (op.delta_rule) update -= key[i] * row(i);
    }
    if (op.delta_rule) update *= c.input(kBeta).raw<T>()[at];
    for (int64_t i = 0; i < rows; ++i) row(i) += key[i] * update;

    for (int64_t query = at * group; query < (at + 1) * group; ++query) {
      auto y = Write(c.output(0).mutable_raw<T>() + query * width, width);
      y.setZero();
      for (int64_t i = 0; i < rows; ++i) y += c.input(kQueries).raw<T>()[query * rows + i] * row(i);
    }
    if (op.gives_trajectory)
      std::copy_n(state, rows * width, c.output(2).mutable_raw<T>() + at * rows * width);
  }
}

Prepared PrepareLinearAttention(const LinearAttention& op, PrepareContext& p) {
  const Dims dims = p.input(LinearAttention::kState).dims;
  const int64_t bytes = AlignUp(dims[3] * SizeOf(p.input(0).dtype));
  return Prepared(p).Scratch(p.threads() * bytes).Run([=](ExecutionContext& c) {
    ParallelFor(dims[0] * dims[1], GrainFor(dims[2] * dims[3]),
                [&](int64_t begin, int64_t end, int worker) {
                  FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() {
                    for (int64_t i = begin; i < end; ++i)
                      RunLinearHead(op, c, i / dims[1], i % dims[1],
                                    reinterpret_cast<T*>(c.scratch() + worker * bytes));
                  });
                });
  });
}

}  // namespace

void RegisterLinearAttention(Registry& registry) {
  AddKernel<LinearAttention>(registry, "recurrence", FloatTypes::DTypes(), PrepareLinearAttention);
}

}  // namespace oarlock::internal::kernels::native
