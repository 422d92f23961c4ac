// Tests the kernels of pooling and reductions.

#include <cmath>
#include <limits>

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();

// The caller gives the output's spatial dims, so that they do not come from the code under test.
Array NaivePool(const AvgPool& op, bool max, const Array& x, const Dims& spatial) {
  const int rank = spatial.size();
  return Array::Generate(oarlock::internal::Concatenate(x.dims.Slice(0, 2), spatial),
                         [&](const Dims& out) {
                           double result = max ? kLowest : 0;
                           int count = 0;
                           ForEachIndex(op.kernel, [&](const Dims& tap) {
                             Dims from = out;
                             bool inside = true;
                             for (int i = 0; i < rank; ++i) {
                               from[2 + i] = out[2 + i] * Or(op.strides, i, 1) +
                                             tap[i] * Or(op.dilations, i, 1) - Or(op.pads, i, 0);
                               if (from[2 + i] >= x.dims[2 + i] + Or(op.pads, rank + i, 0)) return;
                               inside = inside && from[2 + i] >= 0 && from[2 + i] < x.dims[2 + i];
                             }
                             count += inside || op.count_include_pad ? 1 : 0;
                             if (inside)
                               result = max ? std::max(result, x(from)) : result + x(from);
                           });
                           return max ? result : result / count;
                         });
}

OARLOCK_OP_TESTS(Pool, test) {
  const auto pools = [&](AvgPool op, const std::vector<Dims>& shapes, const Dims& spatial) {
    const auto add = [&](const Op& pool, bool max, bool declined) {
      test(pool)
          .Shapes(shapes)
          .MayDecline(kOnednnBackend, declined || !op.dilations.empty())
          .CheckGradient()
          .GradientMayDecline(kOnednnBackend, declined || !op.dilations.empty())
          .Reference(InFormat(op.data_format, [=](const Arrays& in) {
            return NaivePool(op, max, in[0], spatial);
          }));
    };
    add(MaxPool{op.kernel, op.strides, op.pads, op.dilations, op.ceil_mode, op.auto_pad,
                op.data_format},
        true, false);
    add(op, false, false);
    op.count_include_pad = true;
    add(op, false, op.ceil_mode && !op.pads.empty());
  };
  pools({.kernel = {2, 2}, .strides = {2, 2}},
        {{2, 17, 4, 6}, {1, 16, 5, 7}, {1, 1, 4, 6}, {0, 2, 4, 6}}, {2, 3});
  pools({.kernel = {3, 2}, .strides = {2, 1}, .pads = {1, 0, 2, 1}}, {{1, 8, 5, 4}}, {3, 4});
  pools({.kernel = {3, 3}, .strides = {2, 2}, .ceil_mode = true}, {{1, 3, 6, 4}, {1, 11, 6, 4}},
        {3, 2});
  pools({.kernel = {3, 2}, .strides = {2, 2}, .pads = {1, 1, 1, 1}, .ceil_mode = true},
        {{1, 3, 6, 3}, {1, 9, 6, 3}}, {4, 2});
  pools({.kernel = {2, 2}, .pads = {1, 1, 1, 1}, .dilations = {2, 3}}, {{1, 3, 5, 6}}, {5, 5});
  pools({.kernel = {3}, .strides = {2}, .pads = {1, 1}}, {{2, 5, 9}, {1, 70, 9}}, {5});
  pools({.kernel = {2, 1, 3}, .pads = {1, 0, 0, 0, 0, 1}}, {{1, 3, 3, 2, 4}, {1, 5, 3, 2, 4}},
        {3, 2, 3});
  // The only window hangs over the end.
  pools({.kernel = {2, 2}, .strides = {2, 2}}, {{1, 40, 1, 5}}, {1, 2});
  pools({.kernel = {2, 2}, .data_format = kNHWC}, {{2, 3, 3, 3}, {2, 3, 3, 9}}, {2, 2});
}

Array NaiveAdaptivePool(const Dims& sizes, bool max, const Array& x) {
  return Array::Generate(oarlock::internal::Concatenate(x.dims.Slice(0, 2), sizes),
                         [&](const Dims& out) {
                           double result = max ? kLowest : 0;
                           int count = 0;
                           ForEachIndex(x.dims, [&](const Dims& i) {
                             bool inside = i[0] == out[0] && i[1] == out[1];
                             // Seen as intervals of one whole, the element overlaps the output.
                             for (int a = 2; a < i.size(); ++a) {
                               inside = inside && (i[a] + 1) * sizes[a - 2] > out[a] * x.dims[a] &&
                                        i[a] * sizes[a - 2] < (out[a] + 1) * x.dims[a];
                             }
                             count += inside ? 1 : 0;
                             if (inside) result = max ? std::max(result, x(i)) : result + x(i);
                           });
                           return max ? result : result / count;
                         });
}

OARLOCK_OP_TESTS(AdaptivePool, test) {
  for (const bool max : {false, true}) {
    const auto add = [&](const Dims& sizes, const std::vector<Dims>& shapes, DataFormat format) {
      test(max ? Op(AdaptiveMaxPool{sizes, format}) : Op(AdaptiveAvgPool{sizes, format}))
          .Shapes(shapes)
          .CheckGradient()
          .GradientMayDecline(kOnednnBackend)
          .Reference(InFormat(
              format, [=](const Arrays& in) { return NaiveAdaptivePool(sizes, max, in[0]); }));
    };
    add({3, 2}, {{1, 2, 5, 3}, {1, 2, 6, 4}, {1, 2, 2, 2}}, DataFormat::kNCHW);
    add({2}, {{2, 5, 3}}, kNHWC);
  }
}

TEST(AdaptivePools, RunOnOnednnWhereTheWindowsAreEqual) {
  const Array x = Random({1, 8, 6, 4}, 1);
  for (const Dims& sizes : {Dims{3, 2}, Dims{1, 1}})
    EXPECT_TRUE(Single(AdaptiveAvgPool{sizes}, {F32(x, Layout::ChannelsLast(x.dims))})
                    .Gives({NaiveAdaptivePool(sizes, false, x)}));
}

OARLOCK_OP_TESTS(Reduce, test) {
  bool keep = false;
  for (const Dims& axes :
       {Dims{0}, Dims{1}, Dims{-1}, Dims{2, 3}, Dims{1, 2}, Dims{0, 2}, Dims{}}) {
    keep = !keep;
    for (const Fold fold : {Fold::kSum, Fold::kMean}) {
      OpTest& record =
          test(fold == Fold::kSum ? Op(ReduceSum{axes, keep}) : Op(ReduceMean{axes, keep}));
      // oneDNN takes a sum only if its axes lie innermost, which these do in none of the layouts.
      const bool apart = fold == Fold::kSum && (axes == Dims{1, 2} || axes == Dims{0, 2});
      record.MayDecline(kOnednnBackend, apart)
          .Shapes({{2, 17, 3, 5}, {3, 16, 2, 2}, {1, 300, 1, 2}, {1, 1, 1, 1}})
          .Range(0, -1, 3)
          .Reference([=](const Arrays& in) { return NaiveReduce(in[0], axes, keep, fold); });
      if (fold == Fold::kSum) record.Shapes({{2, 0, 3, 2}});
      test(record.record().op)
          .Shapes({{2, 8, 3, 2}})
          .MayDecline(kOnednnBackend, apart)
          .ReferenceMany(record.record().reference)
          .CheckGradient()
          .GradientMayDecline(kOnednnBackend, axes.empty());
    }
    for (const auto& [op, fold] : {std::pair<Op, Fold>{ReduceMax{axes, keep}, Fold::kMax},
                                   {ReduceMin{axes, keep}, Fold::kMin},
                                   {ReduceProd{axes, keep}, Fold::kProd}}) {
      test(op)
          .Shapes({{2, fold == Fold::kProd ? 2 : 16, 3, 2}})
          .CheckGradient()
          .Reference([=](const Arrays& in) { return NaiveReduce(in[0], axes, keep, fold); });
    }
  }
  for (const DataFormat format : {DataFormat::kNCHW, kNHWC}) {
    for (const Fold fold : {Fold::kMean, Fold::kMax}) {
      test(fold == Fold::kMax ? Op(GlobalMaxPool{format}) : Op(GlobalAvgPool{format}))
          .Shapes({{2, 17, 3, 5}, {1, 16, 7}, {2, 3, 3, 3, 3}, {2, 16, 40, 40}})
          .Reference(InFormat(format, [=](const Arrays& in) {
            const int rank = in[0].dims.size();
            return NaiveReduce(in[0], Dims::Iota(rank).Slice(2, rank), true, fold);
          }));
      const auto& forward = test.tests().back().record();
      test(forward.op).Shapes({{2, 8, 3}}).ReferenceMany(forward.reference).CheckGradient();
    }
  }
}

TEST(Reductions, ALongSumDoesNotDrift) {
  const Array x = Full({1 << 20, 2}, 0.1F);
  EXPECT_TRUE(Single(ReduceMean{{0}}, {F32(x)}).Gives({Full({2}, 0.1F)}, /*native_only=*/true));
}

}  // namespace
}  // namespace oarlock::test
