#include <cmath>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

// For each row along `axis`, the sum of term(index).
Array RowSums(Dims dims, int axis, const std::function<double(const Dims&)>& term) {
  const Dims whole = dims;
  if (!dims.empty()) dims[axis < 0 ? axis + dims.size() : axis] = 1;
  Array sums = Array::Zeros(dims);
  ForEachIndex(whole, [&](const Dims& index) { sums(index) += term(index); });
  return sums;
}

Array NaiveSoftmax(const Array& x, int axis, bool log) {
  const Array sums = RowSums(x.dims, axis, [&](const Dims& i) { return std::exp(x(i)); });
  return Array::Generate(x.dims, [&](const Dims& i) {
    return log ? std::log(std::exp(x(i)) / sums(i)) : std::exp(x(i)) / sums(i);
  });
}

Array NaiveGradient(const Array& y, const Array& dy, int axis, bool log) {
  const Array sums =
      RowSums(y.dims, axis, [&](const Dims& i) { return log ? dy(i) : dy(i) * y(i); });
  return Array::Generate(y.dims, [&](const Dims& i) {
    return log ? dy(i) - std::exp(y(i)) * sums(i) : y(i) * (dy(i) - sums(i));
  });
}

OARLOCK_OP_TESTS(Softmax, test) {
  for (const int axis : {0, 1, 2, -1}) {
    std::vector<Dims> shapes = {{2, 17, 3, 5}, {2, 16, 2, 2}, {3, 1, 40}, {2, 1, 0}};
    if (axis == -1) shapes.insert(shapes.end(), {Dims{}, Dims{70}, Dims{40, 3}});
    for (const bool log : {false, true}) {
      const auto forward = [=](const Arrays& in) { return NaiveSoftmax(in[0], axis, log); };
      test(log ? Op(LogSoftmax{axis}) : Op(Softmax{axis}))
          .Shapes(shapes)
          .Reference(forward)
          .CheckGradient();
      test(log ? Op(LogSoftmaxGrad{axis}) : Op(SoftmaxGrad{axis}))
          .Shapes(shapes)
          .Adjust([=](Arrays& in) { in[0] = forward(in); })
          .Reference([=](const Arrays& in) { return NaiveGradient(in[0], in[1], axis, log); })
          .MayDecline(kOnednnBackend, !HasAvx512());
    }
  }
  // Large enough for threads.
  test(Softmax{1}).Shapes({{3, 20, 300}, {4100, 3}}).Reference([](const Arrays& in) {
    return NaiveSoftmax(in[0], 1, false);
  });
}

}  // namespace
}  // namespace oarlock::test
