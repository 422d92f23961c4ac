// The kernels that scan along one axis: arg_max, arg_min, cumulative sums and products, and top_k.

#include "oarlock/framework/ops/math/cumulative.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>

#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/lines.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// Builds a kernel that calls `Line::Run<T>(op, lines, c, line, worker)` on each line.
template <class Line, class Op>
Prepared PrepareLines(const Op& op, PrepareContext& p) {
  Prepared prepared(p);
  const Lines lines = ArrangeLines(p, NormalizeAxis(op.axis, p.input(0).rank()), prepared);
  return prepared.Run([=](ExecutionContext& c) {
    ParallelFor(lines.count(), GrainFor(2 * lines.in_length),
                [&](int64_t begin, int64_t end, int worker) {
                  NumberTypes::Dispatch(c.input(0).dtype(), [&]<class T>() {
                    for (int64_t line = begin; line < end; ++line)
                      Line::template Run<T>(op, lines, c, line, worker);
                  });
                });
  });
}

// Returns a > b, in an order that puts NaN above all numbers.
template <class T>
bool Above(T a, T b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

// Finds the index of a line's extreme. A NaN wins both arg_max and arg_min.
struct ArgLine {
  template <class T, class Op>
  static void Run(const Op& op, const Lines& lines, ExecutionContext& c, int64_t line, int) {
    const T* x = c.input(0).raw<T>() + lines.In(line);
    const auto beats = [](T a, T b) {
      return Op::kLargest || std::isnan(a) || std::isnan(b) ? Above(a, b) : a < b;
    };
    int64_t found = 0;
    T best = x[0];
    for (int64_t i = 1; i < lines.in_length; ++i) {
      const T value = x[i * lines.inner];
      if (op.last ? beats(best, value) : !beats(value, best)) continue;
      best = value;
      found = i;
    }
    c.output(0).mutable_raw<int64_t>()[lines.Out(line)] = found;
  }
};

struct CumulativeLine {
  template <class T, class Op>
  static void Run(const Op& op, const Lines& lines, ExecutionContext& c, int64_t line, int) {
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, Wrapping<T>>;
    const T* x = c.input(0).raw<T>() + lines.In(line);
    T* y = c.output(0).mutable_raw<T>() + lines.Out(line);
    Total total = Op::kProduct ? 1 : 0;
    for (int64_t i = 0; i < lines.in_length; ++i) {
      const int64_t at = (op.reverse ? lines.in_length - 1 - i : i) * lines.inner;
      const auto value = static_cast<Total>(x[at]);
      const Total before = std::exchange(total, Op::kProduct ? total * value : total + value);
      y[at] = static_cast<T>(op.exclusive ? before : total);
    }
  }
};

struct LogSumLine {
  template <class T>
  static void Run(const LogCumSumExp&, const Lines& lines, ExecutionContext& c, int64_t line, int) {
    const T* x = c.input(0).raw<T>() + lines.In(line);
    T* y = c.output(0).mutable_raw<T>() + lines.Out(line);
    double total = -std::numeric_limits<double>::infinity();
    for (int64_t at = 0; at < lines.in_length * lines.inner; at += lines.inner) {
      const auto value = static_cast<double>(x[at]);
      // Two equal infinities have no difference.
      const double gap = value == total ? 0 : std::abs(value - total);
      total = std::max(total, value) + std::log1p(std::exp(-gap));
      y[at] = static_cast<T>(total);
    }
  }
};

// Finds a line's k largest or smallest elements. Ties go to the lower index.
struct TopLine {
  template <class T>
  static void Run(const TopK& op, const Lines& lines, ExecutionContext& c, int64_t line,
                  int worker) {
    const T* x = c.input(0).raw<T>() + lines.In(line);
    int64_t* order = c.scratch<int64_t>() + worker * lines.in_length;
    std::iota(order, order + lines.in_length, 0);
    std::partial_sort(order, order + op.k, order + lines.in_length, [&](int64_t i, int64_t j) {
      const T a = x[(op.largest ? i : j) * lines.inner];
      const T b = x[(op.largest ? j : i) * lines.inner];
      return Above(a, b) || (i < j && !Above(b, a));
    });
    for (int64_t i = 0; i < op.k; ++i) {
      const int64_t at = lines.Out(line) + i * lines.inner;
      c.output(0).mutable_raw<T>()[at] = x[order[i] * lines.inner];
      c.output(1).mutable_raw<int64_t>()[at] = order[i];
    }
  }
};

}  // namespace

void RegisterCumulative(Registry& registry) {
  const std::vector<DType> dtypes = NumberTypes::DTypes();
  Family<ArgMax, ArgMin>::ForEach(
      [&]<class T>() { AddKernel<T>(registry, "scan", dtypes, PrepareLines<ArgLine, T>); });
  Family<CumSum, CumProd>::ForEach(
      [&]<class T>() { AddKernel<T>(registry, "scan", dtypes, PrepareLines<CumulativeLine, T>); });
  AddKernel<LogCumSumExp>(registry, "scan", FloatTypes::DTypes(),
                          PrepareLines<LogSumLine, LogCumSumExp>);
  AddKernel<TopK>(registry, "scan", dtypes, [](const TopK& op, PrepareContext& p) {
    const Dims& x = p.input(0).dims;
    const int64_t length = x[NormalizeAxis(op.axis, x.size())];
    const int64_t workers = std::min<int64_t>(p.threads(), NumElements(x) / length);
    return PrepareLines<TopLine>(op, p).Scratch(workers * length * SizeOf(DType::kI64));
  });
}

}  // namespace oarlock::internal::kernels::native
