// Tests the kernels of gathers, scatters, and the ops that scan an axis.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

using oarlock::internal::Concatenate;

int64_t Wrapped(double index, int64_t size) { return (static_cast<int64_t>(index) + size) % size; }

// A Source maps the index `at` of a gather's result to the index in x that it comes from.
using Source = std::function<Dims(const Arrays& in, const Dims& at)>;

Dims ElementSource(const Arrays& in, const Dims& at) {
  Dims from = at;
  from[1] = Wrapped(in[1](at), in[0].dims[1]);
  return from;
}

Source NdSource(int batch) {
  return [batch](const Arrays& in, const Dims& at) {
    const int rows = in[1].dims.size() - 1;
    Dims from = at.Slice(0, batch);
    for (int64_t k = 0; k < in[1].dims.back(); ++k)
      from.push_back(Wrapped(in[1](Concatenate(at.Slice(0, rows), {k})), in[0].dims[from.size()]));
    return Concatenate(from, at.Slice(rows, at.size()));
  };
}

OARLOCK_OP_TESTS(Gather, test) {
  const auto add = [&](const Op& op, const Dims& x, const Dims& indices, const Dims& result,
                       const Source& source) -> OpTest& {
    OpTest& record = test(op);
    if (op.model().has_gradient()) record.CheckGradient();
    return record.Case({x, indices})
        .Range(1, -3, 2)
        .InputDType(1, DType::kI64)
        .Reference([=](const Arrays& in) {
          return Array::Generate(result, [&](const Dims& at) { return in[0](source(in, at)); });
        });
  };
  add(Gather{1}, {2, 3, 4}, {2, 5}, {2, 2, 5, 4}, [](const Arrays& in, const Dims& i) {
    return Dims{i[0], Wrapped(in[1]({i[1], i[2]}), 3), i[3]};
  });
  add(Gather{-1}, {2, 8, 3}, {}, {2, 8}, [](const Arrays& in, const Dims& i) {
    return Dims{i[0], i[1], Wrapped(in[1]({}), 3)};
  }).InputDType(1, DType::kI32);
  add(GatherElements{1}, {3, 3, 4}, {2, 5, 3}, {2, 5, 3}, ElementSource);
  add(GatherNd{}, {3, 4, 2}, {2, 3, 2}, {2, 3, 2}, NdSource(0));
  add(GatherNd{1}, {2, 3, 4}, {2, 5, 2}, {2, 5}, NdSource(1));
}

OARLOCK_OP_TESTS(Scatter, test) {
  using enum ScatterReduction;
  const std::vector<std::pair<ScatterReduction, double (*)(double, double)>> reductions = {
      {kNone, [](double, double b) { return b; }},
      {kAdd, [](double a, double b) { return a + b; }},
      {kMul, [](double a, double b) { return a * b; }},
      {kMin, [](double a, double b) { return std::min(a, b); }},
      {kMax, [](double a, double b) { return std::max(a, b); }}};
  for (const auto& [reduction, combine] : reductions) {
    const auto add = [&](const Op& op, const std::vector<Dims>& shapes, const Source& source) {
      test(op)
          .Case(shapes)
          .Range(1, -3, 2)
          .InputDType(1, DType::kI64)
          .Reference([source, combine](const Arrays& in) {
            Array y = in[0];
            ForEachIndex(in[2].dims, [&](const Dims& at) {
              y(source(in, at)) = combine(y(source(in, at)), in[2](at));
            });
            return y;
          });
    };
    add(ScatterElements{1, reduction}, {{3, 3, 4}, {2, 4, 3}, {2, 4, 3}}, ElementSource);
    add(ScatterNd{reduction}, {{3, 3, 5}, {7, 2}, {7, 5}}, NdSource(0));
  }
}

TEST(Indices, OutOfRangeAreAnErrorThatLeavesTheSessionUsable) {
  const auto indices = [](double index) { return Typed(DType::kI64, Full({1, 1}, index)); };
  const Tensor x = F32(Iota({3, 1}));
  for (const Op& op : {Op(Gather{}), Op(GatherElements{}), Op(GatherNd{}), Op(ScatterElements{}),
                       Op(ScatterNd{})}) {
    std::vector<Tensor> inputs = {x, indices(2), F32(Full({1, 1}, 2))};
    inputs.resize(op.model().arity().min_inputs);
    const Session session(Single(op, inputs).program, DefaultRegistry());
    for (const double index : {3.0, -4.0, -0x1p63}) {
      inputs[1] = indices(index);
      EXPECT_TRUE(
          Throws([&] { session.Run(inputs); }, "out of range for axis 0, which has 3 elements"));
    }
    inputs[1] = indices(-1);
    EXPECT_EQ(session.Run(inputs)[0].ToVector<float>().back(), 2) << op.name();
  }
}

OARLOCK_OP_TESTS(NonZero, test) {
  test(NonZero{}).Shapes({{2, 8, 3}, {5}, {0, 2}}).Range(0, 0, 1).Reference([](const Arrays& in) {
    std::vector<Dims> found;
    ForEachIndex(in[0].dims, [&](const Dims& at) {
      if (in[0](at) != 0) found.push_back(at);
    });
    return Array::Generate({in[0].dims.size(), std::ssize(found)},
                           [&](const Dims& i) { return found[i[1]][i[0]]; });
  });
}

// Returns the elements along `axis` that share the other coordinates of `at`.
std::vector<double> Line(const Array& x, int axis, Dims at) {
  std::vector<double> line;
  for (at[axis] = 0; at[axis] < x.dims[axis]; ++at[axis]) line.push_back(x(at));
  return line;
}

// Returns a line's positions, sorted by value. Among equal values, `last` puts later positions
// first.
std::vector<int> Ranking(const std::vector<double>& line, bool largest, bool last = false) {
  std::vector<int> order(line.size());
  std::iota(order.begin(), order.end(), 0);
  if (last) std::ranges::reverse(order);
  std::ranges::stable_sort(order, {}, [&](int i) { return largest ? -line[i] : line[i]; });
  return order;
}

OARLOCK_OP_TESTS(Scans, test) {
  const std::vector<Dims> shapes = {{2, 16, 3}, {3, 3, 3}};
  for (const int axis : {1, 2}) {
    for (const bool flag : {false, true}) {
      const bool other = axis == 1;
      test(flag ? Op(ArgMax{axis, other, other}) : Op(ArgMin{axis, other, other}))
          .Shapes(shapes)
          .Reference([=](const Arrays& in) {
            Dims dims = in[0].dims;
            dims[axis] = 1;
            const Array y = Array::Generate(dims, [&](const Dims& at) {
              return Ranking(Line(in[0], axis, at), flag, other)[0];
            });
            return Array{other ? dims : dims.Slice(0, 2), y.values};
          });
      test(TopK{2, axis, flag}).Shapes(shapes).ReferenceMany([=](const Arrays& in) {
        Dims dims = in[0].dims;
        dims[axis] = 2;
        const Array indices = Array::Generate(
            dims, [&](const Dims& at) { return Ranking(Line(in[0], axis, at), flag)[at[axis]]; });
        return Arrays{Array::Generate(dims,
                                      [&](const Dims& at) {
                                        return Line(in[0], axis,
                                                    at)[static_cast<size_t>(indices(at))];
                                      }),
                      indices};
      });
      for (const bool product : {false, true}) {
        test(product ? Op(CumProd{axis, flag, other}) : Op(CumSum{axis, flag, other}))
            .Shapes(shapes)
            .Reference([=](const Arrays& in) {
              return Array::Generate(in[0].dims, [&](const Dims& at) {
                const std::vector<double> line = Line(in[0], axis, at);
                double total = product ? 1 : 0;
                for (int64_t i = 0; i < std::ssize(line); ++i) {
                  if (i == at[axis] ? !flag : (i > at[axis]) == other)
                    total = product ? total * line[i] : total + line[i];
                }
                return total;
              });
            });
      }
    }
  }
}

TEST(Extremes, TakeNanAsNumpyDoes) {
  const Eager eager(DefaultRegistry());
  const Tensor x = F32({{4}, {1, std::nan(""), 3, std::nan("")}});
  EXPECT_TRUE(Holds(eager.Call(ArgMax{}, x), Full({}, 1)));
  EXPECT_TRUE(Holds(eager.Call(ArgMin{}, x), Full({}, 1)));
  EXPECT_TRUE(Holds(eager.Call(ReduceMin{}, x), Full({}, std::nan(""))));
  EXPECT_TRUE(Holds(eager.CallMany(TopK{4}, {x})[1], {{4}, {1, 3, 2, 0}}));
}

}  // namespace
}  // namespace oarlock::test
