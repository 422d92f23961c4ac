#include "oarlock/framework/ops/reduce.h"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>
#include <vector>

#include "oarlock/kernels/native/register.h"
#include "oarlock/layout/axis_plans.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::native {
namespace {

using ReduceTypes = Types<float, double, int32_t, uint32_t, int64_t, uint64_t>;

// Outputs that are summed side by side when the innermost axis is kept.
constexpr int64_t kLanes = 256;

struct Task {
  ReduceKind kind;
  std::vector<Loop> kept;
  std::vector<Loop> reduced;
};

// Floats add up in f64, so that a long axis loses nothing. Integers wrap round.
template <class T>
struct Accumulator {
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

  static Wide Start(ReduceKind kind) {
    if constexpr (std::is_floating_point_v<T>) {
      if (kind == ReduceKind::kMax) return -std::numeric_limits<double>::infinity();
    }
    return 0;
  }

  // A NaN wins and stays.
  static Wide Max(Wide best, Wide value) {
    return value > best || std::isnan(value) ? value : best;
  }

  static T Finish(ReduceKind kind, Wide total, int64_t count) {
    if (kind != ReduceKind::kMean) return static_cast<T>(total);
    if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(total / static_cast<double>(count));
    } else {
      OARLOCK_ENFORCE(count > 0, "integer division by zero: the mean of no elements");
      using Exact = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
      return static_cast<T>(static_cast<Exact>(total) / static_cast<Exact>(count));
    }
  }
};

// Reduces `lanes` outputs whose inputs are neighbours.
template <class T>
void ReduceLanes(const Task& task, const T* x, int64_t lanes, T* y) {
  using A = Accumulator<T>;
  using Wide = typename A::Wide;
  using Values = Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>>;
  std::array<Wide, kLanes> totals;
  std::fill_n(totals.begin(), lanes, A::Start(task.kind));
  const int64_t step = task.reduced.back().strides[0];
  const int64_t count = TripCount(task.reduced);
  ForEachRun(task.reduced, 0, count, [&](const Offsets& at, int64_t run) {
    const T* from = x + at[0];
    if (task.kind == ReduceKind::kMax) {
      for (int64_t i = 0; i < run; ++i, from += step) {
        for (int64_t l = 0; l < lanes; ++l) totals[l] = A::Max(totals[l], from[l]);
      }
    } else if (step == 1 && lanes == 1) {
      totals[0] += Values(from, run).template cast<Wide>().sum();
    } else {
      Eigen::Map<Eigen::Array<Wide, Eigen::Dynamic, 1>> sums(totals.data(), lanes);
      for (int64_t i = 0; i < run; ++i)
        sums += Values(from + i * step, lanes).template cast<Wide>();
    }
  });
  for (int64_t l = 0; l < lanes; ++l) y[l] = A::Finish(task.kind, totals[l], count);
}

template <class T>
void ReduceAll(const Task& task, const Tensor& input, Tensor& output) {
  T* y = output.mutable_raw<T>();
  if (input.size() == 0) {
    using A = Accumulator<T>;
    std::fill_n(y, output.size(), A::Finish(task.kind, A::Start(task.kind), 0));
    return;
  }
  const int64_t step = task.kept.back().strides[0];
  const int64_t lanes = step == 1 ? kLanes : 1;
  ParallelFor(output.size(), GrainFor(TripCount(task.reduced)), [&](int64_t begin, int64_t end) {
    ForEachRun(task.kept, begin, end, [&](const Offsets& at, int64_t run) {
      for (int64_t i = 0; i < run; i += lanes) {
        ReduceLanes(task, input.raw<T>() + at[0] + i * step, std::min(lanes, run - i),
                    y + at[1] + i);
      }
    });
  });
}

Prepared PrepareReduce(const Reduction& reduction, PrepareContext& p) {
  const ReductionPlan plan = PlanReduction(p.input(0), reduction.kept, p.output(0).dims);
  Task task{.kind = reduction.kind};
  for (const Loop& loop : plan.loops) {
    (loop.strides[1] == 0 ? task.reduced : task.kept).push_back(loop);
  }
  if (task.kept.empty()) task.kept.emplace_back();
  if (task.reduced.empty()) task.reduced.emplace_back();
  return Prepared(p).Want(0, plan.input).Give(0, plan.output).Run([task](ExecutionContext& c) {
    ReduceTypes::Dispatch(c.input(0).dtype(),
                          [&]<class T>() { ReduceAll<T>(task, c.input(0), c.output(0)); });
  });
}

}  // namespace

void RegisterReduce(Registry& registry) {
  ReduceOps::ForEach([&]<class T>() {
    const bool pooling = std::is_same_v<T, GlobalAvgPool> || std::is_same_v<T, GlobalMaxPool>;
    registry.AddKernel<T>(kNativeBackend, "reduce",
                          pooling ? FloatTypes::DTypes() : ReduceTypes::DTypes(),
                          [](const T& op, PrepareContext& p) {
                            return PrepareReduce(op.Describe(p.input(0).dims), p);
                          });
  });
}

}  // namespace oarlock::internal::native
