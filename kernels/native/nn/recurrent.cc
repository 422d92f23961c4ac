// The reference kernel of RNN, GRU and LSTM cells, which multiplies with Eigen.

#include <algorithm>

#include "oarlock/kernels/common/recurrence.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/math/gemm.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

template <class T>
void RunCells(const Recurrent& op, ExecutionContext& c) {
  const int64_t units = c.output(1).dims()[2];
  RunRecurrence<T>(op, c, [&](const GateWeights& part, const T* a, int64_t rows, T* y) {
    const Tensor& weights = c.input(part.input);
    const int64_t all_columns = weights.dims()[1];
    const int64_t depth = weights.dims()[2];
    const int64_t columns = part.gates * units;
    std::fill_n(y, rows * columns, T{0});
    if (depth == 0) return;
    const T* b = weights.raw<T>() + part.direction * depth * all_columns + part.first_gate * units;
    ParallelFor(columns, GrainFor(rows * depth / 8), [&](int64_t begin, int64_t end) {
      GemmAdd(rows, end - begin, depth, a, depth, b + begin, all_columns, y + begin, columns);
    });
  });
}

Prepared PrepareRecurrent(const Recurrent& op, PrepareContext& p) {
  Prepared prepared(p);
  for (const int weights : {Recurrent::kInputWeights, Recurrent::kWeights})
    prepared.Want(weights, Layout::Ordered(p.input(weights).dims, {0, 2, 1}));
  return prepared.Scratch(RecurrenceScratchBytes(op, p)).Run([op](ExecutionContext& c) {
    FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() { RunCells<T>(op, c); });
  });
}

}  // namespace

void RegisterRecurrent(Registry& registry) {
  AddKernel<Recurrent>(registry, "cells", FloatTypes::DTypes(), PrepareRecurrent);
}

}  // namespace oarlock::internal::kernels::native
