// Memory, aliasing and caches in Session and Eager.
#include <gtest/gtest.h>

#include <thread>

#include "oarlock/platform/buffer.h"
#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

using oarlock::internal::AllocationCount;

// On ones of [1, 8, 3, width], it gives 144 everywhere in [1, 8, 1, width - 2].
Net ConvNet(int64_t width) {
  Net net;
  const Value y =
      net(Conv{}, {net.In(Full({1, 8, 3, width}, 1)), net.Const(Full({8, 8, 3, 3}, 1))});
  return net.Out(net(Add{}, {y, net(Relu{}, {y})}));
}

TEST(Session, ARepeatedRunAllocatesOnlyItsOutputs) {
  const Net net = ConvNet(9);
  for (const bool onednn : {true, false}) {
    const Session session(net.program, DefaultRegistry(), {.use_onednn = onednn});
    const Tensor first = session.Run(net.inputs)[0];
    const int64_t before = AllocationCount();
    const Tensor second = session.Run(net.inputs)[0];
    EXPECT_EQ(AllocationCount() - before, 1);
    EXPECT_NE(first.raw(), second.raw());
  }
}

TEST(Session, AnOutputHasMemoryOfItsOwn) {
  Net net;
  const Value x = net.In(Iota({2}));
  const Value y = net(Exp{}, {x});
  const std::vector<Tensor> outputs = net.Out(x).Out(y).Out(y).Out(net.Const(Iota({2}))).Run();
  EXPECT_NE(outputs[0].raw(), net.inputs[0].raw());
  EXPECT_NE(outputs[1].raw(), outputs[2].raw());
  EXPECT_FALSE(outputs[3].is_constant());
  EXPECT_TRUE(Holds(outputs[3], Iota({2})));
}

TEST(Session, NamesAWrongInputAndStaysUsable) {
  Program program;
  program.Output("y", program.Add(Relu{}, {program.Input({.name = "x", .dims = Dims{-1, 2}})}));
  const Session session(program, DefaultRegistry(), {.max_tensor_bytes = 64});
  EXPECT_TRUE(Throws([&] { session.Run({F32(Iota({2, 3}))}); },
                     "input 'x' must be f32[?,2], not f32[2,3]"));
  EXPECT_TRUE(Throws([&] { session.Run({}); }, "takes 1 inputs, not 0"));
  EXPECT_TRUE(Throws([&] { session.Run({F32(Iota({9, 2}))}); }, "max_tensor_bytes"));
  EXPECT_TRUE(Holds(session.Run({F32(Iota({3, 2}))})[0], Iota({3, 2})));
}

TEST(Session, ServesThreadsAtChangingShapesWithRoomForOnePlan) {
  const Session session(ConvNet(3).program, DefaultRegistry(),
                        {.threads = 1, .plan_cache_capacity = 1});
  const auto run = [&](int64_t width) {
    EXPECT_TRUE(
        Holds(session.Run({F32(Full({1, 8, 3, width}, 1))})[0], Full({1, 8, 1, width - 2}, 144)));
  };
  std::thread(run, 5).join();
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int width = 5; width < 9; ++width) {
    threads.emplace_back([&run, width] {
      for (int i = 0; i < 10; ++i) run(width);
    });
  }
}

TEST(Eager, SeesAWeightThatChangedBetweenCalls) {
  const Eager eager(DefaultRegistry());
  const Tensor x = F32(Full({1, 8, 1, 1}, 1));
  Tensor w = F32(Full({1, 8, 1, 1}, 1));
  EXPECT_EQ(eager.Explain(Conv{}, {x, w}).back().backend, "onednn");
  EXPECT_TRUE(Holds(eager.Call(Conv{}, x, w), Full({1, 1, 1, 1}, 8)));
  w.mutable_data<float>()[3] = 5;
  EXPECT_TRUE(Holds(eager.Call(Conv{}, x, w), Full({1, 1, 1, 1}, 12)));
  for (const double weight : {2, 5, 7}) {
    EXPECT_TRUE(Holds(eager.Call(Conv{}, x, F32(Full({1, 8, 1, 1}, weight)).AsConstant()),
                      Full({1, 1, 1, 1}, 8 * weight)));
  }
}

TEST(Eager, WritesIntoAnyLayoutAndOverAnyInput) {
  const Dims dims = {2, 17, 3, 2};
  const Arrays in = {Random(dims, 1), Random(dims, 2)};
  const Array expected = Broadcasting(std::minus<>())(in);
  for (const bool onednn : {true, false}) {
    const Eager eager(DefaultRegistry(), {.use_onednn = onednn});
    for (const NamedLayout& layout : LayoutsFor(dims)) {
      for (const int target : {0, 1, 2}) {
        std::vector<Tensor> t = {F32(in[0], layout.layout), F32(in[1], layout.layout),
                                 F32(in[0], layout.layout)};
        eager.CallInto(t[target], Sub{}, t[0], t[1]);
        EXPECT_TRUE(Holds(t[target], expected)) << layout.name << " " << target;
      }
    }
  }
}

TEST(Eager, WritesOverAShiftedOrTransposedInput) {
  const Eager eager(DefaultRegistry());
  Tensor memory = F32(Iota({101}));
  Tensor shifted = Tensor::Borrow(memory.mutable_data<float>() + 1, DType::kF32, {100});
  eager.CallInto(shifted, Relu{}, Tensor::Borrow(memory.mutable_raw(), DType::kF32, {100}));
  EXPECT_TRUE(Holds(shifted, Iota({100})));

  Tensor square = F32(Iota({2, 2}));
  eager.CallInto(square, Sub{}, square, eager.Call(Transpose{}, square));
  EXPECT_TRUE(Holds(square, {{2, 2}, {0, -1, 1, 0}}));
}

}  // namespace
}  // namespace oarlock::test
