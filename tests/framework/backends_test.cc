// Tests how the backends share the work, and the plans of one op that fold constants and take the
// calls that a kernel is not right for.
#include <gtest/gtest.h>

#include "oarlock/kernels/backend_names.h"
#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

TEST(Backends, WithoutTheTunedOneLargeTensorsGoToOnednn) {
  const Tensor x = F32(Random({8, 64, 16, 16}, 1));
  const Tensor channels = F32(Random({1, 64, 1, 1}, 2));
  for (const Net& net :
       {Single(Softmax{.axis = 1}, {x}), Single(Sigmoid{}, {x}), Single(Mul{}, {x, channels})}) {
    EXPECT_EQ(net.OnlyStep().backend, kTunedBackend);
    EXPECT_EQ(net.OnlyStep({.use_onednn = false}).backend, kTunedBackend);
    EXPECT_EQ(net.OnlyStep(Untuned()).backend, kOnednnBackend);
    EXPECT_EQ(net.OnlyStep(Untuned({.use_onednn = false})).backend, kNativeBackend);
  }
  EXPECT_EQ(Single(Sigmoid{}, {F32(Random({8, 8}, 1))}).OnlyStep().backend, kOnednnBackend);
}

TEST(Backends, WithoutTheTunedOneAttentionRunsAsItsParts) {
  Net net;
  const Value q = net.In(Random({2, 4, 32, 16}, 1));
  const Value k = net.In(Random({2, 4, 16, 32}, 2));
  const Value v = net.In(Random({2, 4, 32, 16}, 3));
  net.Out(net(Matmul{}, {net(Softmax{.axis = -1}, {net(Matmul{}, {q, k})}), v}));
  EXPECT_EQ(net.Ops(), Strings{"fused_attention"});
  EXPECT_EQ(net.Ops(Untuned()), (Strings{"matmul", "softmax", "matmul"}));
}

// Gives x + w and x - w.
struct SumAndDifference {
  static constexpr std::string_view kName = "sum_and_difference";
  static constexpr Arity kArity = {2, 2, 2};
  static std::vector<TensorType> Infer(const Inputs& in) { return {in[0], in[0]}; }
};

// Computes the op from w times `unit`.
void WriteSumAndDifference(ExecutionContext& c, float unit) {
  for (int64_t i = 0; i < c.input(0).size(); ++i) {
    const float w = c.input(1).raw<float>()[i] / unit;
    c.output(0).mutable_data<float>()[i] = c.input(0).data<float>()[i] + w;
    c.output(1).mutable_data<float>()[i] = c.input(0).data<float>()[i] - w;
  }
}

TEST(Fallback, GetsAPackedInputAsItWasAndWritesEveryOutput) {
  const auto calls = std::make_shared<Strings>();
  Registry registry = BuiltinRegistry();
  registry.AddOps<SumAndDifference>();
  registry.AddKernel<SumAndDifference>(
      kNativeBackend, "packed", {DType::kF32}, [calls](const auto&, PrepareContext& p) {
        const auto doubled = [](const Tensor& w, std::byte* packed) {
          for (int i = 0; i < 2; ++i) reinterpret_cast<float*>(packed)[i] = 2 * w.data<float>()[i];
        };
        return Prepared(p)
            .Pack(1, "doubled", 2 * sizeof(float), doubled)
            .OnlyIf([](ExecutionContext& c) { return c.input(0).data<float>()[0] > 0; })
            .Run([calls](ExecutionContext& c) {
              calls->push_back("packed");
              WriteSumAndDifference(c, 2);
            });
      });
  registry.AddKernel<SumAndDifference>(kNativeBackend, "plain", {DType::kF32},
                                       [calls](ExecutionContext& c) {
                                         calls->push_back("plain");
                                         WriteSumAndDifference(c, 1);
                                       });
  const Eager eager(std::make_shared<Registry>(std::move(registry)));
  const Tensor w = F32({{2}, {10, 20}});
  for (const Tensor& weights : {w, w.AsConstant()}) {
    calls->clear();
    for (const double x : {1.0, -1.0, 2.0}) {
      const std::vector<Tensor> y =
          eager.CallByName(SumAndDifference::kName, {F32(Full({2}, x)), weights});
      EXPECT_TRUE(Holds(y[0], {{2}, {x + 10, x + 20}}));
      EXPECT_TRUE(Holds(y[1], {{2}, {x - 10, x - 20}}));
    }
    EXPECT_EQ(*calls, (Strings{"packed", "plain", "packed"}));
  }
}

struct Faulty {
  static constexpr std::string_view kName = "faulty";
  static TensorType Infer(const TensorType& x) { return x; }
};

TEST(Folding, DoesNotHideAnInternalError) {
  Registry registry = BuiltinRegistry();
  registry.AddOps<Faulty>();
  registry.AddKernel<Faulty>(kNativeBackend, "faulty", {DType::kF32}, [](ExecutionContext&) {
    throw Error(ErrorCode::kInternal, "a broken kernel");
  });
  Net net;
  net.registry = std::make_shared<Registry>(std::move(registry));
  net.Out(net(Faulty{}, {net.Const(Iota({2}))}));
  // Explain runs no step, so the error can only come from the folding.
  EXPECT_TRUE(Throws([&] { net.Steps(); }, "a broken kernel", ErrorCode::kInternal));
}

}  // namespace
}  // namespace oarlock::test
