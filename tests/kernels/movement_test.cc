// Views, reorder and concat; and the check that no op lacks a record.

#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

TEST(BuiltInOps, AllHaveARecord) { EXPECT_EQ(UntestedOps(BuiltinRegistry()), Strings()); }

OARLOCK_OP_TESTS(Views, test) {
  const auto view = [&](const Op& op, const std::vector<Dims>& inputs, const Dims& result) {
    test(op).Case(inputs).Reference(
        [result](const Arrays& in) { return Array{result, in[0].values}; });
  };
  view(Reshape{{0, -1}}, {{2, 17, 2, 3}}, {2, 102});
  view(Reshape{{2, 16, 6}}, {{2, 16, 2, 3}}, {2, 16, 6});
  view(Reshape{{2, 4, 4, 1, 3, 2}}, {{2, 16, 6}}, {2, 4, 4, 1, 3, 2});
  view(Reshape{}, {{1, 1}}, {});
  view(ReshapeLike{}, {{2, 3, 4}, {4, 6}}, {4, 6});
  view(Flatten{2}, {{2, 3, 4, 5}}, {6, 20});
  view(Flatten{0}, {{2, 3}}, {1, 6});
  view(Squeeze{{1}}, {{2, 1, 5, 1}}, {2, 5, 1});
  view(Squeeze{}, {{1, 16, 1, 3}}, {16, 3});
  view(Unsqueeze{{0, -1}}, {{2, 17, 3}}, {1, 2, 17, 3, 1});
  test(Transpose{{0, 3, 1, 2}}).Shapes({{2, 17, 3, 5}}).Reference([](const Arrays& in) {
    return in[0].Transposed({0, 3, 1, 2});
  });
  test(Transpose{}).Shapes({{2, 3, 4}}).Reference([](const Arrays& in) {
    return in[0].Transposed({2, 1, 0});
  });
}

OARLOCK_OP_TESTS(Reorder, test) {
  const auto same = [](const Arrays& in) { return in[0]; };
  for (const Format format :
       {Format::kRowMajor, Format::kChannelsLast, Format::kBlocked8, Format::kBlocked16}) {
    test(Reorder{format})
        .Shapes({{2, 17, 3, 5}, {1, 32, 3}, {1, 1, 2, 2, 2}, {3, 8}, {0, 3, 2}})
        .Reference(same);
  }
  test(Reorder{Format::kChannelsLast}).Shapes({{1, 130, 300}}).Reference(same);
  test(Reorder{.strides = {-14, 2}}).Shapes({{3, 5}}).Reference(same).MayDecline(kOnednnBackend);
}

OARLOCK_OP_TESTS(Concat, test) {
  const auto concat = [&](int axis, int along) -> OpTest& {
    return test(Concat{axis}).Reference([along](const Arrays& in) {
      Dims dims = in[0].dims;
      for (size_t i = 1; i < in.size(); ++i) dims[along] += in[i].dims[along];
      return Array::Generate(dims, [&](Dims index) {
        size_t i = 0;
        while (index[along] >= in[i].dims[along]) index[along] -= in[i++].dims[along];
        return in[i](index);
      });
    });
  };
  concat(0, 0)
      .Case({{1, 16, 2}, {2, 16, 2}})
      .Case({{0, 4}, {2, 4}})
      .Case({{3}, {1}, {2}})
      .Case({{40000}, {30001}});
  concat(1, 1)
      .Case({{2, 16, 1, 3}, {2, 32, 1, 3}})
      .Case({{2, 1, 2, 2}, {2, 17, 2, 2}, {2, 0, 2, 2}})
      .Case({{2, 1, 3}});
  concat(-1, 3).Case({{2, 8, 2, 1}, {2, 8, 2, 3}, {2, 8, 2, 1}});
}

OARLOCK_OP_TESTS(Pad, test) {
  // The last axis holds a, b, c. Each list says which of them stands where, or -1 for the value.
  const auto pad = [&](PadMode mode, int64_t before, int64_t after, const Dims& sources) {
    test(Pad{{0, 0, before, 0, 0, after}, mode, 1})
        .Shapes({{2, 16, 3}, {1, 3, 3}})
        .Reference([=](const Arrays& in) {
          return Array::Generate(
              {in[0].dims[0], in[0].dims[1], sources.size()}, [&](const Dims& i) {
                return sources[i[2]] < 0 ? 1 : in[0]({i[0], i[1], sources[i[2]]});
              });
        });
  };
  pad(PadMode::kConstant, 2, -1, {-1, -1, 0, 1});
  pad(PadMode::kEdge, 1, 2, {0, 0, 1, 2, 2, 2});
  pad(PadMode::kReflect, 2, 3, {2, 1, 0, 1, 2, 1, 0, 1});
  pad(PadMode::kWrap, 1, 2, {2, 0, 1, 2, 0, 1});
}

}  // namespace
}  // namespace oarlock::test
