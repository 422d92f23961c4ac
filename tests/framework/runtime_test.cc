// Tests memory, aliasing, stages and precision in Session and Eager.
#include <gtest/gtest.h>

#include "oarlock/platform/buffer.h"
#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

using oarlock::internal::AllocationCount;

// The net's input is ones of shape [1, 8, 3, width], and every element of its output is 144.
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
  EXPECT_TRUE(Throws([&] { session.Run({}); }, "input 'x' is missing"));
  EXPECT_TRUE(Throws([&] { session.Run({F32(Iota({9, 2}))}); }, "max_tensor_bytes"));
  EXPECT_TRUE(Holds(session.Run({F32(Iota({3, 2}))})[0], Iota({3, 2})));
}

TEST(Session, AnInputWithADefaultMayBeLeftOutOrGiven) {
  Program program;
  const Value x = program.Input({.name = "x"});
  const Value w = program.Input({.name = "w", .default_value = F32(Full({8, 8}, 2))});
  program.Output("y", program.Add(Matmul{}, {x, w}));
  const Session session(program, DefaultRegistry());
  const Tensor ones = F32(Full({8, 8}, 1));
  EXPECT_TRUE(Holds(session.Run({ones})[0], Full({8, 8}, 16)));
  EXPECT_TRUE(Holds(session.Run({ones, ones})[0], Full({8, 8}, 8)));
  EXPECT_TRUE(Holds(session.Run({ones, Tensor()})[0], Full({8, 8}, 16)));
}

TEST(Session, PlansTheRestOnceAShapeIsKnown) {
  Net net;
  const Value x = net.In(Iota({4}));
  const Value twice = net(Scale{2}, {x});
  const Value folded = net(Exp{}, {net.Const(Full({}, 0))});
  const Value kept = net(Gather{}, {twice, net(Squeeze{{0}}, {net(NonZero{}, {x})})});
  net.Out(net(Add{}, {kept, folded})).Out(net(NonZero{}, {net(Relu{}, {kept})})).Out(twice);
  for (const Options& options :
       {Options{}, Options{.plan_cache_capacity = 0}, Options{.passes_off = {"all"}}}) {
    const Session session(net.program, DefaultRegistry(), options);
    const auto expect = [&](const std::vector<double>& in, const std::vector<double>& sums,
                            const std::vector<double>& positive) {
      const std::vector<Tensor> outputs = session.Run({F32({{4}, in})});
      EXPECT_TRUE(Holds(outputs[0], {{std::ssize(sums)}, sums}));
      EXPECT_TRUE(Holds(outputs[1], {{1, std::ssize(positive)}, positive}));
      EXPECT_TRUE(Holds(outputs[2], {{4}, {2 * in[0], 2 * in[1], 2 * in[2], 2 * in[3]}}));
    };
    expect({0, 1, -2, 3}, {3, -3, 7}, {0, 2});
    expect({5, 0, 0, 0}, {11}, {0});
    expect({0, 0, 0, 0}, {}, {});
    expect({-1, 4, 0, 2}, {-1, 9, 5}, {1, 2});
  }
  EXPECT_EQ(std::ranges::count(net.Ops(), "non_zero"), 2);
}

TEST(Session, Bf16RoundsProductsOnlyWhereTheCpuHasIt) {
  Net net;
  const Value conv =
      net(Conv{}, {net.In(Random({1, 32, 6, 6}, 1)), net.Const(Random({32, 32, 3, 3}, 2))});
  net.Out(net(Matmul{}, {net(Flatten{}, {net(Relu{}, {conv})}), net.Const(Random({512, 16}, 3))}));
  const std::vector<float> exact = net.Run()[0].ToVector<float>();
  const Tensor rounded = net.Run({.precision = Precision::kBF16})[0];
  EXPECT_EQ(rounded.ToVector<float>() != exact, HasBf16());
  EXPECT_EQ(Mismatch(rounded, {{1, 16}, {exact.begin(), exact.end()}}, 5e-2), "");
  EXPECT_TRUE(Holds(net.Run({.strict_math = true, .precision = Precision::kBF16})[0],
                    {{1, 16}, {exact.begin(), exact.end()}}));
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
