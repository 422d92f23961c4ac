// Tests for the bugs that caches and threads have caused in other integrations of oneDNN. This
// suite also runs under TSan.
#include <fenv.h>
#include <gtest/gtest.h>
#include <xmmintrin.h>

#include <thread>

#include "oarlock/platform/buffer.h"
#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

using oarlock::internal::AllocationCount;

const Conv kConv{.pads = {1, 1, 1, 1}};

Program ConvOf(const Array& weights) {
  Net net;
  return net.Out(net(kConv, {net.In(Full({}, 0)), net.Const(weights)})).program;
}

// Runs `work(i)` on `count` threads at once, and waits for them.
void OnThreads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

// The parameter says whether oneDNN is on.
class Caches : public ::testing::TestWithParam<bool> {
 protected:
  static Options With(Options options) {
    options.use_onednn = GetParam();
    return GetParam() ? Untuned(options) : options;
  }

  // Checks the result, and that the convolution runs on oneDNN only if the parameter says so.
  static void ExpectConv(const Session& session, const Array& x, const Array& weights) {
    EXPECT_TRUE(Holds(session.Run({F32(x)})[0], NaiveConv(kConv, {x, weights})));
    const std::vector<StepInfo> steps = session.Explain({F32(x)});
    EXPECT_EQ(std::ranges::find(steps, "conv", &StepInfo::op)->backend == "onednn", GetParam());
  }
};
INSTANTIATE_TEST_SUITE_P(Onednn, Caches, ::testing::Bool());

TEST_P(Caches, EachFieldIsPartOfTheKey) {
  const Dims dims = {2, 8, 5, 5};
  const Array x = Random(dims, 1);
  const Array w = Random({8, 8, 3, 3}, 2);
  const Tensor weights = F32(w).AsConstant();
  const Eager eager(DefaultRegistry(), With({}));
  const auto expect = [&](const Conv& op, const std::vector<Tensor>& in) {
    Arrays arrays;
    for (const Tensor& tensor : in) arrays.push_back(Array::Of(tensor));
    const Tensor y = eager.CallMany(op, in)[0];
    EXPECT_EQ(y.dtype(), in[0].dtype());
    EXPECT_TRUE(Holds(y, NaiveConv(op, arrays))) << ToString(Op(op));
  };
  for (int round = 0; round < 2; ++round) {
    for (const Conv& op : {Conv{}, kConv, Conv{.strides = {2, 1}}, Conv{.dilations = {1, 2}}})
      expect(op, {F32(x), weights});
    for (const NamedLayout& layout : LayoutsFor(dims)) expect({}, {F32(x, layout.layout), weights});
    expect({}, {Typed(DType::kF64, x), Typed(DType::kF64, w)});
    expect({}, {F32(x), F32(w, Layout::ChannelsLast(w.dims))});
    expect({}, {F32(x), F32(Random({8, 8, 1, 3}, 3)).AsConstant()});
    expect({}, {F32(x), weights, F32(Random({8}, 4))});
  }
}

TEST_P(Caches, TwoModelsShareNoEntry) {
  const Array x = Random({1, 8, 3, 3}, 1);
  const auto weights = [](double value) { return Full({8, 8, 3, 3}, value); };
  std::optional<Session> first(std::in_place, ConvOf(weights(2)), DefaultRegistry(), With({}));
  const Session second(ConvOf(weights(5)), DefaultRegistry(), With({}));
  ExpectConv(*first, x, weights(2));
  ExpectConv(second, x, weights(5));
  first.reset();
  ExpectConv(Session(ConvOf(weights(7)), DefaultRegistry(), With({})), x, weights(7));
}

TEST_P(Caches, PackedWeightsNeverGoStale) {
  const Eager eager(DefaultRegistry(), With({}));
  const Tensor x = F32(Full({1, 8, 1, 1}, 1));
  Tensor w = F32(Full({1, 8, 1, 1}, 1));
  EXPECT_EQ(eager.Explain(Conv{}, {x, w}).back().backend, GetParam() ? "onednn" : "native");
  EXPECT_TRUE(Holds(eager.Call(Conv{}, x, w), Full({1, 1, 1, 1}, 8)));
  w.mutable_data<float>()[3] = 5;
  EXPECT_TRUE(Holds(eager.Call(Conv{}, x, w), Full({1, 1, 1, 1}, 12)));
  for (const double weight : {2, 5, 7}) {
    EXPECT_TRUE(Holds(eager.Call(Conv{}, x, F32(Full({1, 8, 1, 1}, weight)).AsConstant()),
                      Full({1, 1, 1, 1}, 8 * weight)));
  }
}

TEST_P(Caches, ShapesChangeAndComeBack) {
  const Array w = Random({2, 1, 3, 3}, 1);
  const Session session(ConvOf(w), DefaultRegistry(), With({}));
  for (const int64_t batch : {8, 8, 1, 8}) ExpectConv(session, Random({batch, 1, 5, 5}, 2), w);
  for (const int64_t size : {224, 7, 1, 224}) ExpectConv(session, Random({1, 1, size, size}, 3), w);
}

TEST_P(Caches, ANewShapeCopiesNoWeights) {
  Net net;
  const Value scaled = net(Mul{}, {net.Const(Random({64, 64}, 1)), net.Const(Random({64}, 2))});
  net.Out(net(Matmul{}, {net.In(Full({}, 0)), scaled}));
  const auto copies = [&](const Options& options) {
    const Session session(net.program, DefaultRegistry(), options);
    session.Explain({F32(Full({100, 64}, 1))});
    int64_t count = 0;
    for (int64_t rows = 101; rows < 160; ++rows) {
      const Tensor x = F32(Full({rows, 64}, 1));
      const int64_t before = AllocationCount();
      session.Explain({x});
      count += AllocationCount() - before;
    }
    return count;
  };
  EXPECT_EQ(copies({.use_onednn = GetParam()}), 0);
  // oneDNN picks the width of its blocks by the shape, and each width needs one copy of the
  // weights.
  EXPECT_LE(copies(With({})), GetParam() ? 7 : 0);
}

TEST_P(Caches, APlanIsTiedToNoThread) {
  const Array w = Random({8, 8, 3, 3}, 1);
  const Session session(ConvOf(w), DefaultRegistry(), With({.plan_cache_capacity = 1}));
  const auto run = [&](int i) {
    for (int turn = 0; turn < 10; ++turn) ExpectConv(session, Random({1, 8, 3, 5 + i}, turn), w);
  };
  OnThreads(1, run);
  OnThreads(4, run);
  OnThreads(4, [&](int) { run(0); });
}

TEST(TunedKernels, ServeManyThreadsAndShapesFromOneSession) {
  const Array w = Random({24, 24, 3, 3}, 1);
  const Session session(ConvOf(w), DefaultRegistry(), {.plan_cache_capacity = 2});
  // TSan cannot see how oneDNN guards its statics, so this run initialises them before the threads.
  session.Run({F32(Full({1, 24, 2, 2}, 1))});
  OnThreads(4, [&](int thread) {
    for (const int64_t width : {1, 9 + thread % 2}) {
      const Array x = Random({1, 24, 4, width}, thread);
      EXPECT_TRUE(Holds(session.Run({F32(x)})[0], NaiveConv(kConv, {x, w})));
      EXPECT_TRUE(std::ranges::any_of(session.Explain({F32(x)}), [](const StepInfo& step) {
        return step.kernel == "direct" || step.kernel == "winograd";
      }));
    }
  });
}

TEST_P(Caches, ThreadsShareStagesAndSurviveEachOthersErrors) {
  Net net;
  const Value x = net.In(Typed(DType::kI64, Iota({8})));
  const Value kept = net(GatherNd{}, {x, net(Transpose{}, {net(NonZero{}, {x})})});
  const Value rows = net(Gather{}, {net.Const(Iota({8, 16})), kept});
  const Session session(net.Out(net(Matmul{}, {rows, net.Const(Full({16, 1}, 1))})).program,
                        DefaultRegistry(), With({.plan_cache_capacity = 2}));
  OnThreads(4, [&](int thread) {
    for (int turn = 0; turn < 20; ++turn) {
      const int count = (thread + turn) % 8;
      const auto input = [&](int row) {
        return Typed(DType::kI64,
                     Array::Generate({8}, [&](const Dims& i) { return i[0] <= count ? row : 0; }));
      };
      EXPECT_TRUE(Holds(session.Run({input(1 + thread)})[0],
                        Full({count + 1, 1}, 256 * (1 + thread) + 120)));
      EXPECT_TRUE(Throws([&] { session.Run({input(8)}); }, "index 8 is out of range"));
    }
  });
}

TEST_P(Caches, TheHostsSettingsStayAsTheyWere) {
  OnThreads(1, [](int) {
    constexpr unsigned kControlBits = 0xffc0;
    fesetround(FE_TOWARDZERO);
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    const unsigned control = _mm_getcsr() & kControlBits;

    const Array w = Random({8, 8, 3, 3}, 1);
    const Session session(ConvOf(w), DefaultRegistry(), With({.threads = 2}));
    ExpectConv(session, Random({1, 8, 9, 9}, 2), w);
    EXPECT_TRUE(Throws([&] { session.Run({F32(Full({1, 3, 3, 3}, 0))}); }, "channels"));
    EXPECT_EQ(fegetround(), FE_TOWARDZERO);
    EXPECT_EQ(_mm_getcsr() & kControlBits, control);
  });
}

TEST(OpLists, MatchWholeNames) {
  Net net;
  net.Out(net(Relu6{}, {net(Relu{}, {net.In(Iota({8}))})}));
  EXPECT_EQ(net.Plan({.onednn_ops_off = {"relu6"}}), (Strings{"onednn relu", "native relu6"}));
}

}  // namespace
}  // namespace oarlock::test
