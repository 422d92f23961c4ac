// Tests that the harness catches each kind of broken kernel.
#include <gflags/gflags.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>

#include "oarlock/tests/harness/runner.h"
#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

struct Twice {
  static constexpr std::string_view kName = "twice";
  double slope = 2;  // The gradient uses this slope, so any value but 2 makes it wrong.
  void Attributes(AttributeVisitor& v) { v("slope", slope); }
  static TensorType Infer(const TensorType& x) { return x; }
  void Grad(GradBuilder& g) const { g.Set(0, g.Add(Scale{slope}, {g.dout(0)})); }
};

void Right(ExecutionContext& c) {
  for (int64_t i = 0; i < c.input(0).size(); ++i)
    c.output(0).mutable_raw<float>()[i] = 2 * c.input(0).raw<float>()[i];
}

std::shared_ptr<Registry> With(const PrepareFunction& prepare) {
  auto registry = std::make_shared<Registry>(BuiltinRegistry());
  registry->AddOp(Twice{});
  registry->AddKernel({"twice", "native", "suspect", {DType::kF32}, prepare});
  return registry;
}

OpTest RecordOf(const Twice& op) {
  return OpTest(op).Shapes({{2, 8, 3}}).Reference(Elementwise([](double x) { return 2 * x; }));
}

std::string Verdict(const PrepareFunction& prepare, const OpTest& test = RecordOf({})) {
  return oarlock::internal::Join(internal::RunRecord(test.record(), With(prepare)));
}

// Returns a kernel that computes the right result, and then calls `mistake`.
PrepareFunction Then(void (*mistake)(ExecutionContext&)) {
  return [mistake](PrepareContext& p) {
    return Prepared(p).Scratch(4).Run([mistake](ExecutionContext& c) {
      Right(c);
      mistake(c);
    });
  };
}

Prepared Sound(PrepareContext& p) { return Prepared(p).MayAlias(0, 0).Run(Right); }

Prepared IgnoresLayout(PrepareContext& p) {
  return Prepared(p).Want(0, DenseLike(p.input(0))).Run(Right);
}

TEST(Harness, PassesARightKernel) { EXPECT_EQ(Verdict(Sound, RecordOf({}).CheckGradient()), ""); }

TEST(Harness, NamesTheKernelLayoutShapeIndexAndSeed) {
  EXPECT_THAT(Verdict(IgnoresLayout),
              AllOf(HasSubstr("native/suspect"), HasSubstr("[2,8,3] channels_last"),
                    HasSubstr("at index [0,0,1]"), HasSubstr("--test_seed=1")));
}

TEST(Harness, FlagsNarrowTheRun) {
  const gflags::FlagSaver saver;
  gflags::SetCommandLineOption("test_layout", "row_major");
  EXPECT_EQ(Verdict(IgnoresLayout), "");
  gflags::SetCommandLineOption("test_layout", "transposed");
  EXPECT_THAT(Verdict(IgnoresLayout), HasSubstr("transposed"));
  gflags::SetCommandLineOption("test_backend", "onednn");
  EXPECT_EQ(Verdict(IgnoresLayout), "");
}

TEST(Harness, CatchesStrayReadsAndWrites) {
  using C = ExecutionContext;
  EXPECT_THAT(Verdict(Then([](C& c) { c.output(0).mutable_raw<float>()[48] = 0; })),
              HasSubstr("outside output 0"));
  EXPECT_THAT(Verdict(Then([](C& c) { c.scratch<float>()[1] = 0; })),
              HasSubstr("outside its scratch"));
  EXPECT_THAT(
      Verdict(Then([](C& c) { c.output(0).mutable_raw<float>()[0] += *c.scratch<float>(); })),
      HasSubstr("held before"));
  EXPECT_THAT(Verdict(Then([](C& c) { *const_cast<float*>(c.input(0).raw<float>()) = 9; })),
              HasSubstr("changed input 0"));
  EXPECT_THAT(Verdict([](PrepareContext& p) { return Prepared(p).Run([](C&) {}); }),
              HasSubstr("unwritten"));
}

TEST(Harness, CatchesAFalsePromiseToWorkInPlace) {
  const auto clears_first = [](ExecutionContext& c) {
    c.output(0).mutable_raw<float>()[5] = 0;
    Right(c);
  };
  EXPECT_THAT(
      Verdict([&](PrepareContext& p) { return Prepared(p).MayAlias(0, 0).Run(clears_first); }),
      HasSubstr("in place"));
}

TEST(Harness, CatchesAKernelThatNeverRan) {
  EXPECT_THAT(Verdict([](PrepareContext&) { return Decline("shy"); }),
              HasSubstr("never ran; it declined: shy"));
}

TEST(Harness, CatchesAWrongGradient) {
  EXPECT_THAT(Verdict(Sound, RecordOf({.slope = 2.01}).CheckGradient()),
              HasSubstr("the gradient of input 0"));
}

// Doubling is a host's op whose gradient, TwiceGrad, is an op with kernels of its own.
struct TwiceGrad {
  static constexpr std::string_view kName = "doubling_grad";
  static TensorType Infer(const TensorType& dy) { return dy; }
};
struct Doubling {
  static constexpr std::string_view kName = "doubling";
  static TensorType Infer(const TensorType& x) { return x; }
  static void Grad(GradBuilder& g) { g.Set(0, g.Add(TwiceGrad{}, {g.dout(0)})); }
};

TEST(Harness, ChecksEveryKernelOfAGradient) {
  const auto verdict = [](const PrepareFunction& second) {
    auto registry = std::make_shared<Registry>(BuiltinRegistry());
    registry->AddOps<Doubling, TwiceGrad>();
    registry->AddKernel({"doubling", "native", "sound", {DType::kF32}, Sound});
    registry->AddKernel({"doubling_grad", "native", "sound", {DType::kF32}, Sound});
    registry->AddKernel({"doubling_grad", "native", "second", {DType::kF32}, second});
    const OpTest test = OpTest(Doubling{})
                            .Shapes({{2, 8, 3}})
                            .Reference(Elementwise([](double x) { return 2 * x; }))
                            .CheckGradient();
    return oarlock::internal::Join(internal::RunRecord(test.record(), registry));
  };
  EXPECT_EQ(verdict(Sound), "");
  EXPECT_THAT(verdict(IgnoresLayout), HasSubstr("native/second of doubling_grad"));
  EXPECT_THAT(verdict([](PrepareContext&) { return Decline("shy"); }), HasSubstr("never ran"));
}

OARLOCK_OP_TESTS(WithNoGradientCheck, test) {
  test(Relu{}).Shapes({{2}}).Reference(Elementwise([](double x) { return std::max(x, 0.0); }));
  test(Abs{})
      .Shapes({{2}})
      .Reference(Elementwise([](double x) { return std::abs(x); }))
      .CheckGradient();
}

TEST(Harness, FindsAGradientWithNoCheck) {
  using ::testing::Contains;
  using ::testing::Not;
  EXPECT_THAT(UntestedOps(BuiltinRegistry()),
              AllOf(Contains("relu"), Contains("relu_grad"), Not(Contains("abs")),
                    Not(Contains("abs_grad"))));
}

TEST(Harness, FindsAnOpWithNoRecord) {
  EXPECT_THAT(UntestedOps(*With(Sound)), ::testing::Contains("twice"));
}

}  // namespace
}  // namespace oarlock::test
