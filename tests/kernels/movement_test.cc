// Tests the kernels that move or resample elements, and checks that every built-in op has a record.

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

TEST(BuiltInOps, AllHaveARecord) { EXPECT_EQ(UntestedOps(BuiltinRegistry()), Strings()); }

OARLOCK_OP_TESTS(Views, test) {
  const auto view = [&](const Op& op, const std::vector<Dims>& inputs, const Dims& result) {
    test(op).Case(inputs).CheckGradient().Reference(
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
  test(Transpose{{0, 3, 1, 2}})
      .CheckGradient()
      .Shapes({{2, 17, 3, 5}})
      .Reference([](const Arrays& in) { return in[0].Transposed({0, 3, 1, 2}); });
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
  test(Reorder{.strides = {-14, 2}})
      .CheckGradient()
      .Shapes({{3, 5}})
      .Reference(same)
      .MayDecline(kOnednnBackend);
}

OARLOCK_OP_TESTS(Concat, test) {
  const auto concat = [&](int axis, int along) -> OpTest& {
    return test(Concat{axis}).Reference([along](const Arrays& in) {
      return NaiveConcat(along, in);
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
  concat(-1, 3).Case({{2, 8, 2, 1}, {2, 8, 2, 3}, {2, 8, 2, 1}}).CheckGradient();
  concat(1, 1).Case({{2, 8, 2}, {2, 0, 2}, {2, 3, 2}}).CheckGradient();
}

OARLOCK_OP_TESTS(Pad, test) {
  // The input's last axis has three elements. `sources` says which of them lands at each position
  // of the result, with -1 for the pad value.
  const auto pad = [&](PadMode mode, int64_t before, int64_t after, const Dims& sources) {
    test(Pad{{0, 0, before, 0, 0, after}, mode, 1})
        .Shapes({{2, 16, 3}, {1, 3, 3}})
        .CheckGradient()
        .Reference([=](const Arrays& in) {
          return Array::Generate(
              {in[0].dims[0], in[0].dims[1], sources.size()}, [&](const Dims& i) {
                return sources[i[2]] < 0 ? 1 : in[0]({i[0], i[1], sources[i[2]]});
              });
        });
  };
  pad(PadMode::kConstant, 2, -1, {-1, -1, 0, 1});
  pad(PadMode::kConstant, -4, 3, {-1, -1});
  pad(PadMode::kEdge, 1, 2, {0, 0, 1, 2, 2, 2});
  pad(PadMode::kReflect, 2, 3, {2, 1, 0, 1, 2, 1, 0, 1});
  pad(PadMode::kWrap, 1, 2, {2, 0, 1, 2, 0, 1});
}

OARLOCK_OP_TESTS(Copies, test) {
  const auto add = [&](const Op& op, const Dims& x, const Dims& result,
                       Dims (*source)(const Dims&)) {
    test(op).Shapes({x}).CheckGradient().Reference([=](const Arrays& in) {
      return Array::Generate(result, [&](const Dims& at) { return in[0](source(at)); });
    });
  };
  add(Slice{{1, -4}, {9, 100}, {1, -1}, {1, 2}}, {2, 16, 5}, {2, 8, 2},
      [](const Dims& i) { return Dims{i[0], 1 + i[1], 1 + 2 * i[2]}; });
  add(Slice{{-1, 2}, {INT64_MIN, 0}, {}, {-1, INT64_MIN}}, {3, 4, 2}, {3, 1, 2},
      [](const Dims& i) { return Dims{2 - i[0], 2, i[2]}; });
  add(Expand{{2, 1, 3, 4}}, {16, 1, 4}, {2, 16, 3, 4}, [](const Dims& i) { return i.Slice(1, 4); });
  add(Expand{{70, 3}}, {70, 1}, {70, 3}, [](const Dims& i) { return i; });
  add(Tile{{2, 1, 3}}, {2, 8, 2}, {4, 8, 6},
      [](const Dims& i) { return Dims{i[0] % 2, i[1], i[2] % 2}; });
}

OARLOCK_OP_TESTS(Resize, test) {
  using enum ResizeCoordinates;
  // Each row holds the precomputed weights of an axis's three elements in one element of the
  // result.
  using Weights = std::vector<std::array<double, 3>>;
  const auto add = [&](Resize op, const Weights& weights) {
    const auto size = std::ssize(weights);
    if (op.scales.empty()) op.sizes = {1, 8, size, size};
    const bool blends = op.mode != ResizeMode::kNearest;
    OpTest& record = test(op).Shapes({{1, 8, 3, 3}}).Reference([=](const Arrays& in) {
      return Array::Generate({1, 8, size, size}, [&](const Dims& i) {
        double sum = 0;
        ForEachIndex({3, 3}, [&](const Dims& k) {
          sum += weights[i[2]][k[0]] * weights[i[3]][k[1]] * in[0]({0, i[1], k[0], k[1]});
        });
        return sum;
      });
    });
    record.MayDecline(kOnednnBackend, size != 6);
    if (blends) record.InputDType(0, op.antialias ? DType::kF64 : DType::kF32);
  };
  add({.scales = {1, 1, 1.5, 1.5}, .coordinates = kAsymmetric, .rounding = ResizeRounding::kFloor},
      {{1, 0, 0}, {1, 0, 0}, {0, 1, 0}, {0, 0, 1}});
  add({}, {{1, 0, 0}, {0, 0, 1}});
  const Weights doubled = {{1, 0, 0}, {1, 0, 0}, {0, 1, 0}, {0, 1, 0}, {0, 0, 1}, {0, 0, 1}};
  add({}, doubled);
  add({.coordinates = kAsymmetric, .rounding = ResizeRounding::kFloor}, doubled);
  add({.mode = ResizeMode::kLinear},
      {{1, 0, 0}, {0.75, 0.25, 0}, {0.25, 0.75, 0}, {0, 0.75, 0.25}, {0, 0.25, 0.75}, {0, 0, 1}});
  add({.mode = ResizeMode::kLinear}, {{0.75, 0.25, 0}, {0, 0.25, 0.75}});
  add({.mode = ResizeMode::kLinear, .coordinates = kAlignCorners},
      {{1, 0, 0}, {0.5, 0.5, 0}, {0, 1, 0}, {0, 0.5, 0.5}, {0, 0, 1}});
  add({.scales = {1, 1, 0.8, 0.8}, .mode = ResizeMode::kLinear, .coordinates = kAlignCorners},
      {{1, 0, 0}, {0, 0, 1}});
  add({.mode = ResizeMode::kLinear, .exclude_outside = true, .antialias = true},
      {{2.0 / 7, 3.0 / 7, 2.0 / 7}});
  add({.mode = ResizeMode::kCubic, .coordinates = kAsymmetric},
      {{1, 0, 0}, {-3.0 / 32, 19.0 / 32, 0.5}});
}

OARLOCK_OP_TESTS(Lists, test) {
  const auto split = [&](const Split& op, const Dims& x, int axis, const Dims& lengths) {
    test(op).Shapes({x}).CheckGradient().ReferenceMany([=](const Arrays& in) {
      Arrays parts;
      int64_t start = 0;
      for (const int64_t length : lengths) {
        Dims dims = x;
        dims[axis] = length;
        parts.push_back(Array::Generate(dims, [&](Dims i) {
          i[axis] += start;
          return in[0](i);
        }));
        start += length;
      }
      return parts;
    });
  };
  split({.axis = 1, .num = 2}, {2, 16, 3, 2}, 1, {8, 8});
  split({.axis = -1, .sections = {2, 0, -1, 1}}, {2, 3, 7}, 2, {2, 0, 4, 1});

  test(Stack{-2})
      .Case({{2, 3, 4}, {2, 3, 4}, {2, 3, 4}})
      .CheckGradient()
      .Reference([](const Arrays& in) {
        return Array::Generate({2, 3, 3, 4},
                               [&](const Dims& i) { return in[i[2]]({i[0], i[1], i[3]}); });
      });
  test(AddN{})
      .Case({{2, 17, 3}, {2, 17, 3}, {2, 17, 3}})
      .Case({{700}, {700}})
      .Case({{}})
      .CheckGradient()
      .Reference([](const Arrays& in) {
        Array sum = Array::Zeros(in[0].dims);
        for (const Array& term : in) sum = Broadcasting(std::plus<>())({sum, term});
        return sum;
      });
}

TEST(ListOps, RefuseWhatDoesNotFit) {
  const Eager eager(DefaultRegistry());
  const Tensor x = F32(Full({5}, 1));
  EXPECT_TRUE(Throws([&] { eager.CallMany(Split{.num = 2}, {x}); }, "cannot be cut into 2 equal"));
  EXPECT_TRUE(Throws([&] { eager.CallMany(Split{.num = 0}, {x}); }, "the number of parts"));
  EXPECT_TRUE(Throws([&] { eager.CallMany(Split{.sections = {-1, -1}}, {x}); }, "cannot be cut"));
  EXPECT_TRUE(Throws([&] { eager.CallMany(Split{.sections = {6, -1}}, {x}); }, "cannot be cut"));
  EXPECT_TRUE(Throws([&] { eager.Call(AddN{}, x, F32(Full({1}, 1))); }, "input 1 is f32[1]"));
}

OARLOCK_OP_TESTS(ChannelShuffle, test) {
  for (const DataFormat format : {DataFormat::kNCHW, kNHWC}) {
    test(ChannelShuffle{2, format})
        .Shapes({{2, 16, 3, 16}, {1, 6, 6}, {3, 4}})
        .MayDecline(kOnednnBackend, format == kNHWC)
        .CheckGradient()
        .Reference(InFormat(format, [](const Arrays& in) {
          const Dims& dims = in[0].dims;
          const Array grouped{{dims[0], 2, dims[1] / 2, NumElements(dims.Slice(2, dims.size()))},
                              in[0].values};
          return Array{dims, grouped.Transposed({0, 2, 1, 3}).values};
        }));
  }
}

TEST(Resizing, RoundsIntegersToTheNearest) {
  const Tensor x = Typed(DType::kU8, {{2}, {0, 255}});
  EXPECT_TRUE(Holds(Single(Resize{.sizes = {4}, .mode = ResizeMode::kLinear}, {x}).Run()[0],
                    {{4}, {0, 64, 191, 255}}));
}

TEST(Layouts, SurviveTheOpsBetweenConvolutions) {
  const Dims dims = {2, 8, 4, 6};
  const Tensor x = F32(Random(dims, 1), Layout::ChannelsLast(dims));
  const Tensor vector = F32(Full({8}, 1));
  const std::vector<std::pair<Op, std::vector<Tensor>>> calls = {
      {Resize{.scales = {1, 1, 2, 2}}, {x}},
      {Resize{.scales = {1, 1, 2, 2}, .mode = ResizeMode::kCubic}, {x}},
      {Pad{{0, 1, 1, 1, 0, 0, 1, 1}}, {x}},
      {Slice{{1, 1}, {5, 3}, {1, 2}}, {x}},
      {Concat{1}, {x, x}},
      {ReduceMax{{2}, true}, {x}},
      {ReduceMean{{3}, true}, {x}},
      {ArgMax{3, true}, {x}},
      {LayerNorm{}, {x}},
      {BatchNorm{}, {x, vector, vector, vector, vector}},
      {Cast{DType::kF16}, {x}}};
  for (const bool onednn : {true, false}) {
    const Eager eager(DefaultRegistry(), {.use_onednn = onednn});
    for (const auto& [op, inputs] : calls) {
      EXPECT_EQ(LayoutName(eager.CallMany(op, inputs)[0].desc()), "channels_last") << op.name();
      for (const StepInfo& step : eager.Explain(op, inputs))
        EXPECT_NE(step.op, "reorder") << op.name();
    }
  }
}

OARLOCK_OP_TESTS(Append, test) {
  test(oarlock::internal::Append{1})
      .Case({{2, 3, 4}, {2, 1, 4}})
      .Case({{1, 16, 2, 2}, {1, 5, 2, 2}})
      .Reference([](const Arrays& in) {
        Dims dims = in[0].dims;
        dims[1] += in[1].dims[1];
        return Array::Generate(dims, [&](Dims i) {
          if (i[1] < in[0].dims[1]) return in[0](i);
          i[1] -= in[0].dims[1];
          return in[1](i);
        });
      });
}

}  // namespace
}  // namespace oarlock::test
