// The kernel for reductions over any set of axes, and for global pooling.

#include "oarlock/framework/ops/math/reduce.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>
#include <vector>

#include "oarlock/framework/ops/math/euclidean_norm.h"
#include "oarlock/kernels/common/sums.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/layout/axis_plans.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// If the innermost axis is kept, this many adjacent outputs are reduced together, so that the loop
// vectorises.
constexpr int64_t kLanes = 256;

// The loops over the axes that are kept and over those that are reduced. Their operands are the
// input and the output.
struct ReduceLoops {
  ReduceKind kind;
  std::vector<Loop> kept;
  std::vector<Loop> reduced;
  bool is_norm = false;  // The sum is that of the squares, and the result its root.
};

// Floats are summed and multiplied in f64, so that a long axis loses no accuracy. Integers wrap
// round.
template <class T>
using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T>
T Mean(Wide<T> total, int64_t count) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(total / static_cast<double>(count));
  } else {
    OARLOCK_ENFORCE(count > 0, "integer division by zero: the mean of no elements");
    using Exact = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    return static_cast<T>(static_cast<Exact>(total) / static_cast<Exact>(count));
  }
}

// Returns the result of reducing no elements.
template <class T>
T Neutral(ReduceKind kind) {
  using Limits = std::numeric_limits<T>;
  if (kind == ReduceKind::kMax)
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  if (kind == ReduceKind::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return kind == ReduceKind::kMean ? Mean<T>(0, 0) : static_cast<T>(kind == ReduceKind::kProd);
}

// Folds the inputs of `lanes` outputs into `totals`. The inputs of adjacent outputs must be
// adjacent in x.
template <class T, class Total, class Fold>
void FoldLanes(const ReduceLoops& task, const T* x, int64_t lanes, Total* totals,
               const Fold& fold) {
  const int64_t step = task.reduced.back().strides[0];
  ForEachRun(task.reduced, 0, TripCount(task.reduced), [&](const Offsets& at, int64_t run) {
    const T* from = x + at[0];
    if (lanes == 1) {
      Total total = totals[0];
      for (int64_t i = 0; i < run; ++i) total = fold(total, from[i * step]);
      totals[0] = total;
      return;
    }
    for (int64_t i = 0; i < run; ++i, from += step) {
#pragma omp simd
      for (int64_t l = 0; l < lanes; ++l) totals[l] = fold(totals[l], from[l]);
    }
  });
}

template <class T>
void ReduceLanes(const ReduceLoops& task, const T* x, int64_t lanes, T* y) {
  using enum ReduceKind;
  if (task.kind == kMax || task.kind == kMin) {
    std::fill_n(y, lanes, Neutral<T>(task.kind));
    // A NaN replaces any value, and is never replaced by a number.
    if (task.kind == kMax)
      return FoldLanes(task, x, lanes, y,
                       [](T best, T v) { return v > best || std::isnan(v) ? v : best; });
    return FoldLanes(task, x, lanes, y,
                     [](T best, T v) { return v < best || std::isnan(v) ? v : best; });
  }
  std::array<Wide<T>, kLanes> totals;
  std::fill_n(totals.begin(), lanes, task.kind == kProd ? 1 : 0);
  const int64_t count = TripCount(task.reduced);
  if (task.kind == kProd) {
    FoldLanes(task, x, lanes, totals.data(),
              [](Wide<T> total, T v) { return total * static_cast<Wide<T>>(v); });
  } else if (lanes == 1 && task.reduced.back().strides[0] == 1) {
    ForEachRun(task.reduced, 0, count, [&](const Offsets& at, int64_t run) {
      totals[0] += Read(x + at[0], run).template cast<Wide<T>>().sum();
    });
  } else {
    FoldLanes(task, x, lanes, totals.data(),
              [](Wide<T> total, T v) { return total + static_cast<Wide<T>>(v); });
  }
  for (int64_t l = 0; l < lanes; ++l)
    y[l] = task.kind == kMean ? Mean<T>(totals[l], count) : static_cast<T>(totals[l]);
}

void NormOfLanes(const ReduceLoops& task, const float* x, int64_t lanes, float* y) {
  std::array<double, kLanes> totals;
  std::fill_n(totals.begin(), lanes, 0);
  if (lanes == 1 && task.reduced.back().strides[0] == 1) {
    ForEachRun(task.reduced, 0, TripCount(task.reduced), [&](const Offsets& at, int64_t run) {
      totals[0] += Read(x + at[0], run).cast<double>().square().sum();
    });
  } else {
    FoldLanes(task, x, lanes, totals.data(), [](double total, double v) { return total + v * v; });
  }
  for (int64_t l = 0; l < lanes; ++l) y[l] = static_cast<float>(std::sqrt(totals[l]));
}

template <class T>
void ReduceAll(const ReduceLoops& task, const Tensor& input, Tensor& output) {
  T* y = output.mutable_raw<T>();
  if (input.size() == 0) {
    std::fill_n(y, output.size(), Neutral<T>(task.kind));
    return;
  }
  const int64_t step = task.kept.back().strides[0];
  const int64_t lanes = step == 1 ? kLanes : 1;
  auto reduce = ReduceLanes<T>;
  if constexpr (std::is_same_v<T, float>) {
    if (task.is_norm) reduce = NormOfLanes;
  }
  ParallelFor(output.size(), GrainFor(TripCount(task.reduced)), [&](int64_t begin, int64_t end) {
    ForEachRun(task.kept, begin, end, [&](const Offsets& at, int64_t run) {
      for (int64_t i = 0; i < run; i += lanes) {
        reduce(task, input.raw<T>() + at[0] + i * step, std::min(lanes, run - i), y + at[1] + i);
      }
    });
  });
}

Prepared PrepareReduce(const Reduction& reduction, PrepareContext& p) {
  const ReductionPlan plan = PlanReduction(p.input(0), reduction.kept, p.output(0).dims);
  ReduceLoops task{.kind = reduction.kind, .is_norm = p.op().TryAs<EuclideanNorm>() != nullptr};
  for (const Loop& loop : plan.loops) {
    (loop.strides[1] == 0 ? task.reduced : task.kept).push_back(loop);
  }
  if (task.kept.empty()) task.kept.emplace_back();
  if (task.reduced.empty()) task.reduced.emplace_back();
  return Prepared(p).Want(0, plan.input).Give(0, plan.output).Run([task](ExecutionContext& c) {
    NumberTypes::Dispatch(c.input(0).dtype(),
                          [&]<class T>() { ReduceAll<T>(task, c.input(0), c.output(0)); });
  });
}

}  // namespace

void RegisterReduce(Registry& registry) {
  const auto prepare = [](const auto& op, PrepareContext& p) {
    return PrepareReduce(op.Describe(p.input(0).dims), p);
  };
  AddKernels<AxisReduceOps>(registry, "reduce", NumberTypes::DTypes(), prepare);
  AddKernel<EuclideanNorm>(
      registry, "reduce", {DType::kF32}, [](const EuclideanNorm& op, PrepareContext& p) {
        return PrepareReduce({ReduceKind::kSum, KeptDims(p.input(0).dims, op.axes)}, p);
      });
  AddKernels<GlobalPoolOps>(registry, "reduce", FloatTypes::DTypes(), prepare);
}

}  // namespace oarlock::internal::kernels::native
