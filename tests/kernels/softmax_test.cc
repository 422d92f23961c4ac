// Tests the kernels of softmax and of the cross-entropy losses.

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
          .Reference([=](const Arrays& in) { return NaiveGradient(in[0], in[1], axis, log); });
    }
  }
  // Several softmaxes can share one SIMD vector. These shapes cover each way of packing them, which
  // depends on their length and on the stride between their elements.
  std::vector<Dims> packed;
  for (const int64_t stride : {1, 2, 3, 8, 11}) {
    for (const int64_t length : {2, 3, 5, 8, 9, 33})
      packed.push_back({37 / stride, length, stride});
  }
  // These add slabs that are too long for the kernel's buffers, with few columns and with many, and
  // a shape that is large enough for threads.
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
      .Reference([](const Arrays& in) { return NaiveGradient(in[0], in[1], 1, false); });
}

OARLOCK_OP_TESTS(CrossEntropy, test) {
  constexpr int kIgnored = 2;
  // The labels have size 1 along axis 1.
  const auto picked = [](const Array& x, const Array& labels) {
    return Array::Generate(labels.dims, [&](Dims i) {
      i[1] = std::lround(labels(i));
      return i[1] == kIgnored ? 0 : -x(i);
    });
  };
  test(oarlock::internal::NllLoss{1, kIgnored})
      .Case({{3, 16, 2}, {3, 1, 2}})
      .Case({{9, 5}, {9, 1}})
      .InputDType(1, DType::kI64)
      .Range(1, 0, 4)
      .Reference([=](const Arrays& in) { return picked(in[0], in[1]); })
      .CheckGradient();
  test(SoftmaxCrossEntropy{1, kIgnored})
      .Case({{3, 5, 4}, {3, 4}})
      .Case({{3, 5, 4}, {3, 1, 4}})
      .InputDType(1, DType::kI32)
      .Range(1, 0, 4)
      .Reference([=](const Arrays& in) {
        return Array{{3, 4},
                     picked(NaiveSoftmax(in[0], 1, true), {{3, 1, 4}, in[1].values}).values};
      })
      .CheckGradient();
  test(SoftmaxCrossEntropy{})
      .Shapes({{2, 3, 5}})
      .Range(1, 0, 1)
      .Reference([](const Arrays& in) {
        const Array logs = NaiveSoftmax(in[0], -1, true);
        return Array{{2, 3}, RowSums(logs.dims, -1, [&](const Dims& i) {
                               return -logs(i) * in[1](i);
                             }).values};
      })
      .CheckGradient();
}

TEST(Labels, MustBeClasses) {
  for (const double label : {-1, 3}) {
    const Net net =
        Single(SoftmaxCrossEntropy{}, {F32(Full({1, 3}, 0)), Typed(DType::kI64, Full({1}, label))});
    EXPECT_TRUE(Throws([&] { net.Run(); }, "is not one of the 3 classes"));
  }
}

}  // namespace
}  // namespace oarlock::test
