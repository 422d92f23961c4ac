// Tests the pattern matcher, through patterns and a backend that a host registers.

#include <gmock/gmock.h>

#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "oarlock/framework/passes/fusion.h"
#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

// Adds a pattern that replaces tanh(a - b), followed by up to two relus or abs, with a * 10 + b.
// The result thus shows what was matched.
std::shared_ptr<Registry> WithMarker() {
  auto registry = std::make_shared<Registry>(BuiltinRegistry());
  const Term small = Term::Any("b").Where(
      [](const Match& m, Value v) { return NumElements(m.type(v).dims) < 4; }, "too large");
  registry->AddPattern({.name = "marker",
                        .term = Term::Of<Tanh>({Term::Of<Sub>({Term::Any("a"), small})})
                                    .Then(Term::Repeat(Term::Of<Relu, Abs>(), 0, 2)),
                        .rewrite = [](const Match& m, Rewriter& r) {
                          return r.Add(Add{}, {r.Add(Scale{10}, {m["a"]}), m["b"]});
                        }});
  return registry;
}

Strings NearMatches(const Net& net) {
  Strings all;
  for (const StepInfo& step : net.Steps())
    all.insert(all.end(), step.not_fused.begin(), step.not_fused.end());
  return all;
}

struct Marked : Net {
  explicit Marked(int64_t size)
      : difference((*this)(Sub{}, {In(Full({size}, 3)), In(Full({size}, 2))})),
        tanh((*this)(Tanh{}, {difference})) {
    registry = WithMarker();
  }
  Value difference;
  Value tanh;
};

TEST(Patterns, KeepOperandOrderAndRepeatWithinBounds) {
  Marked net(1);
  net.Out(net(Relu{}, {net(Abs{}, {net(Relu{}, {net.tanh})})}));
  EXPECT_TRUE(Holds(net.Run()[0], Full({1}, 32)));
  EXPECT_EQ(net.Ops(), (Strings{"scale", "add", "relu"}));
  EXPECT_EQ(net.Steps()[1].fused, (Strings{"tanh", "sub", "relu", "abs"}));
  EXPECT_TRUE(Holds(net.Run({.passes_off = {"marker"}})[0], Full({1}, std::tanh(1))));
  EXPECT_TRUE(
      Throws([&] { net.Run({.passes_off = {"mark"}}); }, "use any of", ErrorCode::kInvalidOption));
}

TEST(Patterns, SayWhyANearMatchWasNotFused) {
  Marked large(4);
  EXPECT_THAT(NearMatches(large.Out(large.tanh)), Contains(HasSubstr("too large")));
  Marked output(1);
  EXPECT_THAT(NearMatches(output.Out(output.tanh).Out(output.difference)),
              Contains(HasSubstr("is an output")));
  // Fusing the difference here would also create a cycle.
  Marked read(1);
  read.Out(read(Mul{}, {read.tanh, read(Exp{}, {read.difference})}));
  EXPECT_THAT(NearMatches(read), Contains(HasSubstr("has another reader")));
  EXPECT_TRUE(Holds(read.Run()[0], Full({1}, std::tanh(1) * std::exp(1))));
}

TEST(Patterns, AHigherPriorityGoesFirstAndAWrongRewriteIsNamed) {
  Marked net(1);
  const auto registry = WithMarker();
  registry->AddPattern(
      {.name = "broken",
       .priority = 1,
       .term = Term::Of<Tanh>({Term::Any("x")}),
       .rewrite = [](const Match& m, Rewriter& r) { return r.Add(Unsqueeze{{0}}, {m["x"]}); }});
  net.registry = registry;
  EXPECT_TRUE(Throws([&] { net.Out(net.tanh).Run(); }, "pattern 'broken'", ErrorCode::kInternal));
}

TEST(Patterns, AreCheckedWhenTheyAreAdded) {
  const auto add = [](const std::string& name, const Term& term) {
    WithMarker()->AddPattern(
        {.name = name, .term = term, .rewrite = [](const Match&, Rewriter&) { return Value(); }});
  };
  EXPECT_TRUE(Throws([&] { add("marker", Term::Of<Relu>()); }, "already registered"));
  EXPECT_TRUE(Throws([&] { add("p", Term::Of({"rleu"})); }, "no op 'rleu'"));
  EXPECT_TRUE(Throws([&] { add("p", Term::Previous()); }, "must start with an op"));
}

// Adds a mock backend with the fusion limits that oneDNN has on a GPU. It runs the native kernels.
std::shared_ptr<Registry> WithGpu() {
  auto registry = std::make_shared<Registry>(BuiltinRegistry());
  registry->AddBackend({.name = "gpu", .priority = 200});
  for (const char* op : {"int8_conv_transpose", "fused_conv_transpose"}) {
    registry->AddKernel({op, "gpu", "borrowed", registry->Kernels(op).back().dtypes,
                         registry->Kernels(op).back().prepare});
  }
  AddFusionPatterns(*registry, "gpu",
                    [](const Op& fused, const Inputs&, const Options&) -> std::string {
                      const auto* int8 = fused.TryAs<Int8<ConvTranspose>>();
                      if (int8 == nullptr) return "";
                      const Epilogue& e = int8->epilogue;
                      if (e.input.zero_point != 0 || e.output.zero_point != 0)
                        return "zero points must be 0";
                      return e.output.scale == 1 ? "" : "the output scale must be 1";
                    });
  return registry;
}

TEST(Patterns, ABackendsLimitsChangeTheFusionAndNotTheAnswer) {
  struct Case {
    int zero_point;
    float scale;
    Strings gpu_plan;
  };
  for (const auto& [zero_point, scale, gpu_plan] : std::vector<Case>{
           {0, 1, {"gpu int8_conv_transpose"}},
           {0, 2, {"gpu int8_conv_transpose", "native quantize"}},
           {1, 1, {"native dequantize", "gpu fused_conv_transpose", "native quantize"}}}) {
    Net net;
    const Value x = net.Dequantized(net.In(Typed(DType::kU8, Full({1, 16, 1, 1}, 3))), DType::kU8,
                                    {1, zero_point});
    const Value w =
        net.Dequantized(net.Const(Typed(DType::kI8, Full({16, 1, 2, 2}, 2))), DType::kI8, {});
    net.Out(net.Quantized(net(Relu{}, {net(ConvTranspose{.strides = {2, 2}}, {x, w})}), DType::kU8,
                          {scale, 0}));
    const Array expected = Full({1, 1, 2, 2}, 32 * (3 - zero_point) / scale);
    EXPECT_EQ(net.Plan(), Strings{"onednn int8_conv_transpose"});
    EXPECT_TRUE(net.Gives({expected}));

    net.registry = WithGpu();
    EXPECT_EQ(net.Plan({.use_onednn = false}), gpu_plan);
    EXPECT_TRUE(Holds(net.Run({.use_onednn = false})[0], expected));
  }
}

}  // namespace
}  // namespace oarlock::test
