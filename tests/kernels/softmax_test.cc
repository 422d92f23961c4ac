#include <cmath>

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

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
  // Each way in which softmaxes can share a vector: by their length, and the stride between
  // elements.
  std::vector<Dims> packed;
  for (const int64_t stride : {1, 2, 3, 8, 11}) {
    for (const int64_t length : {2, 3, 5, 8, 9, 33})
      packed.push_back({37 / stride, length, stride});
  }
  // Slabs too long for the buffers, with few columns and with many; and enough for threads.
  packed.insert(packed.end(), {{2, 2100, 1},
                               {1, 17000, 1},
                               {2, 700, 3},
                               {1, 131, 19},
                               {2, 5, 531},
                               {3, 20, 300},
                               {4100, 3, 1}});
  for (const bool log : {false, true}) {
    test(log ? Op(LogSoftmax{1}) : Op(Softmax{1})).Shapes(packed).Reference([=](const Arrays& in) {
      return NaiveSoftmax(in[0], 1, log);
    });
  }
  test(SoftmaxGrad{1})
      .Shapes({{9, 3, 1}, {5, 9, 3}, {2, 700, 3}, {1, 5, 531}})
      .Reference([](const Arrays& in) { return NaiveGradient(in[0], in[1], 1, false); })
      .MayDecline(kOnednnBackend, !HasAvx512());
}

}  // namespace
}  // namespace oarlock::test
