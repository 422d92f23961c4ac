// Tests the kernels of the normalisations.

#include <cmath>

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

OARLOCK_OP_TESTS(BatchNorm, test) {
  for (const DataFormat format : {DataFormat::kNCHW, kNHWC}) {
    OpTest& record = test(BatchNorm{.epsilon = 0.01, .data_format = format}).Range(4, 0.1, 2);
    for (const Dims& x : {Dims{2, 17, 3, 5}, Dims{1, 16, 2, 16}, Dims{3, 4}, Dims{2, 1, 1},
                          Dims{2, 3, 1, 2, 2, 3}}) {
      const Dims c = {format == kNHWC ? x.back() : x[1]};
      record.Case({x, c, c, c, c});
    }
    record.Reference(InFormat(format, [](const Arrays& in) {
      return Array::Generate(in[0].dims, [&](const Dims& i) {
        const Dims c = {i[1]};
        return (in[0](i) - in[3](c)) / std::sqrt(in[4](c) + 0.01) * in[1](c) + in[2](c);
      });
    }));
    test(record.record().op)
        .Case({{2, 3, 3}, {3}, {3}, {3}, {3}})
        .Range(4, 0.1, 2)
        .ReferenceMany(record.record().reference)
        .CheckGradient();
  }
}

OARLOCK_OP_TESTS(LayerNorm, test) {
  const auto add = [&](int axis) -> OpTest& {
    return test(LayerNorm{axis, 0.01}).Range(0, 1, 5).Reference([axis](const Arrays& in) {
      const Dims& dims = in[0].dims;
      const Dims axes =
          Dims::Iota(dims.size()).Slice(NormalizeAxis(axis, dims.size()), dims.size());
      const Array centred =
          Broadcasting(std::minus<>())({in[0], NaiveReduce(in[0], axes, true, Fold::kMean)});
      const Array variance = NaiveReduce(Broadcasting(std::multiplies<>())({centred, centred}),
                                         axes, true, Fold::kMean);
      Array y = Broadcasting([](double d, double v) { return d / std::sqrt(v + 0.01); })(
          {centred, variance});
      if (in.size() > 1) y = Broadcasting(std::multiplies<>())({y, in[1]});
      return in.size() > 2 ? Broadcasting(std::plus<>())({y, in[2]}) : y;
    });
  };
  add(-1)
      .Case({{2, 17, 37}, {37}, {37}})
      .Case({{2, 16, 3}, {3}})
      .Case({{2, 3000}})
      .Case({{4, 1}, {1}, {1}});
  add(-1).Case({{2, 8, 5}, {5}, {5}}).Case({{3, 37}}).CheckGradient();
  add(-1).Case({{40, 600}, {600}, {600}}).CheckGradient().GradientMayDecline(kOnednnBackend);
  add(1).Case({{2, 3, 4}, {3, 4}, {3, 4}}).CheckGradient();
}

OARLOCK_OP_TESTS(BatchNormTraining, test) {
  const auto add = [&](DataFormat format, const std::vector<Dims>& shapes) -> OpTest& {
    OpTest& record = test(BatchNormTraining{0.01, format}).Range(0, 1, 5).CheckGradient();
    for (const Dims& x : shapes) {
      const Dims c = {format == kNHWC ? x.back() : x[1]};
      record.Case({x, c, c});
    }
    return record.ReferenceMany([format](const Arrays& in) {
      const Array& x = in[0];
      const int axis = format == kNHWC ? x.dims.size() - 1 : 1;
      const double share = 1.0 * x.dims[axis] / NumElements(x.dims);
      Array mean = Array::Zeros(in[1].dims);
      Array variance = mean;
      ForEachIndex(x.dims, [&](const Dims& i) { mean.values[i[axis]] += share * x(i); });
      const auto centred = [&](const Dims& i) { return x(i) - mean.values[i[axis]]; };
      ForEachIndex(x.dims, [&](const Dims& i) {
        variance.values[i[axis]] += share * centred(i) * centred(i);
      });
      const Array y = Array::Generate(x.dims, [&](const Dims& i) {
        const int64_t c = i[axis];
        return centred(i) / std::sqrt(variance.values[c] + 0.01) * in[1].values[c] +
               in[2].values[c];
      });
      return Arrays{y, mean, variance};
    });
  };
  add(DataFormat::kNCHW, {{2, 16, 3}, {19, 17}, {4, 1, 2}});
  add(kNHWC, {{2, 3, 3, 3}});
  // The first shape is large enough for threads, and the second small enough for oneDNN.
  add(DataFormat::kNCHW, {{2000, 17}, {900, 17}});
}

TEST(BatchNorms, ALongSumDoesNotDrift) {
  const Array x =
      Array::Generate({1 << 18, 2}, [](const Dims& i) { return i[0] % 2 == 0 ? 1000.25 : 999.5; });
  const Tensor ones = F32(Full({2}, 1));
  const std::vector<Tensor> out =
      Eager(DefaultRegistry()).CallMany(BatchNormTraining{}, {F32(x), ones, ones});
  EXPECT_TRUE(Holds(out[1], Full({2}, 999.875)));
  EXPECT_TRUE(Holds(out[2], Full({2}, 0.375 * 0.375)));
}

OARLOCK_OP_TESTS(GroupNorm, test) {
  const auto two_groups = [](const Arrays& in) { return NaiveGroupNorm(2, in); };
  test(GroupNorm{2, 0.01})
      .Case({{2, 32, 3, 5}, {32}, {32}})
      .Case({{1, 6, 3000}, {6}, {6}})
      .Case({{3, 4}, {4}})
      .MayDecline(kOnednnBackend, !HasBrgemm())
      .Reference(two_groups);
  test(GroupNorm{2, 0.01, kNHWC})
      .Case({{2, 3, 4}, {4}, {4}})
      .Case({{1, 2, 2, 6}})
      .MayDecline(kOnednnBackend)
      .CheckGradient()
      .GradientMayDecline(kOnednnBackend)
      .Reference(InFormat(kNHWC, two_groups));
  test(InstanceNorm{0.01})
      .Case({{2, 3, 2, 3}, {3}, {3}})
      .CheckGradient()
      .GradientMayDecline(kOnednnBackend)
      .Reference([](const Arrays& in) { return NaiveGroupNorm(3, in); });
}

TEST(GroupNorms, StayRightFarFromZero) {
  Array x = Random({1, 32, 9, 9}, 1);
  for (double& value : x.values) value = static_cast<float>(value + 3e4);
  for (const NamedLayout& layout : LayoutsFor(x.dims)) {
    const Net net = Single(GroupNorm{2, 0.01}, {F32(x, layout.layout)});
    EXPECT_TRUE(Holds(net.Run()[0], NaiveGroupNorm(2, {x}))) << layout.name;
  }
}

TEST(GroupNorms, StayRightWithAnOutlierInTheFirstPixel) {
  Array x = Random({1, 8, 128, 128}, 1);
  for (int64_t channel = 0; channel < 8; ++channel) x.values[channel * 128 * 128] = 3000;
  const Net net = Single(GroupNorm{2, 0.01}, {F32(x, Layout::ChannelsLast(x.dims))});
  EXPECT_TRUE(Holds(net.Run()[0], NaiveGroupNorm(2, {x})));
}

OARLOCK_OP_TESTS(Lrn, test) {
  for (const Lrn& op : {Lrn{5, 0.5}, Lrn{4, 2, 0.6, 1.5, kNHWC}}) {
    test(op)
        .Shapes({{2, 32, 2, 3}, {1, 3, 3}, {2, 9}})
        .MayDecline(kOnednnBackend, op.size != 5)
        .CheckGradient()
        .Reference(InFormat(op.data_format, [op](const Arrays& in) {
          const Array& x = in[0];
          return Array::Generate(x.dims, [&](const Dims& i) {
            double sum = 0;
            Dims other = i;
            for (other[1] = 0; other[1] < x.dims[1]; ++other[1]) {
              const int64_t step = other[1] - i[1];
              if (-2 * step < op.size && 2 * step <= op.size) sum += x(other) * x(other);
            }
            return x(i) /
                   std::pow(op.bias + op.alpha * sum / static_cast<double>(op.size), op.beta);
          });
        }));
  }
}

OARLOCK_OP_TESTS(RmsNorm, test) {
  test(oarlock::internal::RmsNorm{1e-3})
      .Case({{2, 3, 37}, {1, 1, 37}})
      .Case({{2, 3, 4, 16}})
      .Case({{1}, {1}})
      .Reference([](const Arrays& in) {
        const Array& x = in[0];
        const int last = x.dims.size() - 1;
        return Array::Generate(x.dims, [&](const Dims& i) {
          double squares = 0;
          Dims other = i;
          for (other[last] = 0; other[last] < x.dims[last]; ++other[last])
            squares += x(other) * x(other);
          const double scale = in.size() == 2 ? in[1].values[i[last]] : 1;
          return x(i) / std::sqrt(squares / static_cast<double>(x.dims[last]) + 1e-3) * scale;
        });
      });
}

}  // namespace
}  // namespace oarlock::test
