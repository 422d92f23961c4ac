// Tests that the harness catches each kind of broken kernel.
#include <gflags/gflags.h>
#include <gmock/gmock.h>
#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include <memory>
#include <mutex>
#include <vector>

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

std::string MessagesOf(const internal::Outcome& outcome) {
  std::string messages;
  for (const internal::Failure& failure : outcome.failures) messages += failure.message;
  return messages;
}

std::string Verdict(const PrepareFunction& prepare, const OpTest& test = RecordOf({}),
                    const internal::Settings& settings = {}) {
  return MessagesOf(internal::RunRecord(test.record(), With(prepare), settings));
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

TEST(Harness, ExplainsAFailureAndSaysHowToRerunIt) {
  EXPECT_THAT(Verdict(IgnoresLayout),
              AllOf(HasSubstr("native/suspect"), HasSubstr("[2,8,3] channels_last"),
                    HasSubstr("at index [0,0,1]"),
                    HasSubstr("row_major      passed    wanted row_major and gave row_major"),
                    HasSubstr("channels_last  FAILED    wanted channels_last and gave row_major")));
  const OpTest second_fails =
      OpTest(Twice{}).Shapes({{5}, {2, 8, 3}}).ReferenceMany(RecordOf({}).record().reference);
  EXPECT_NONFATAL_FAILURE(
      second_fails.Run(With(IgnoresLayout)),
      "--gtest_filter=Harness.ExplainsAFailureAndSaysHowToRerunIt --test_backend=native "
      "--test_case=1 --test_layout=channels_last --test_seed=1");
  const internal::Failure failure =
      internal::RunRecord(second_fails.record(), With(IgnoresLayout)).failures.at(0);
  EXPECT_EQ(Verdict(IgnoresLayout, second_fails, failure.rerun), failure.message);
}

TEST(Harness, FlagsNarrowTheRun) {
  const gflags::FlagSaver saver;
  gflags::SetCommandLineOption("test_layout", "row_major");
  RecordOf({}).Run(With(IgnoresLayout));
  gflags::SetCommandLineOption("test_layout", "transposed");
  EXPECT_NONFATAL_FAILURE(RecordOf({}).Run(With(IgnoresLayout)), "[2,8,3] transposed");
  gflags::SetCommandLineOption("test_backend", "onednn");
  RecordOf({}).Run(With(IgnoresLayout));
}

TEST(Harness, ReportsABackendThatIsOffAsSkipped) {
  const auto registry = With(Sound);
  registry->AddKernel({"twice", "onednn", "broken", {DType::kF32}, IgnoresLayout});
  const gflags::FlagSaver saver;
  gflags::SetCommandLineOption("use_onednn", "false");
  ::testing::TestPartResultArray results;
  {
    const ::testing::ScopedFakeTestPartResultReporter catcher(&results);
    RecordOf({}).Run(registry);
  }
  ASSERT_EQ(results.size(), 1);
  EXPECT_TRUE(results.GetTestPartResult(0).skipped());
  EXPECT_THAT(results.GetTestPartResult(0).message(),
              HasSubstr("onednn/broken was not tested: use_onednn is off"));
}

struct Forgetful {
  static constexpr std::string_view kName = "forgetful";
  int listed = 0;
  float factor = 2;
  void Attributes(AttributeVisitor& v) { v("listed", listed); }
  static TensorType Infer(const TensorType& x) { return x; }
};

TEST(Harness, CatchesAFieldLeftOutOfAttributes) {
  auto registry = std::make_shared<Registry>(BuiltinRegistry());
  registry->AddOps<Forgetful>();
  registry->AddKernel<Forgetful>("native", "loop", {DType::kF32}, [](ExecutionContext& c) {
    for (int64_t i = 0; i < c.input(0).size(); ++i)
      c.output(0).mutable_data<float>()[i] = c.op<Forgetful>().factor * c.input(0).data<float>()[i];
  });
  const auto verdict = [&](OpTest test, double factor) {
    test.Shapes({{4}}).Reference(Elementwise([=](double x) { return factor * x; }));
    return MessagesOf(internal::RunRecord(test.record(), registry));
  };
  EXPECT_THAT(verdict(OpTest(Forgetful{}), 2), HasSubstr("has 2 fields, but Attributes lists 1"));
  // Behind an Op the struct's fields cannot be counted, and its behaviour tells.
  EXPECT_THAT(verdict(OpTest(Op(Forgetful{.factor = 3})), 3), HasSubstr("omits a field"));
}

using Floats = std::vector<float>;

void DoubleFrom(const Floats& x, ExecutionContext& c) {
  for (size_t i = 0; i < x.size(); ++i) c.output(0).mutable_raw<float>()[i] = 2 * x[i];
}

TEST(Harness, CatchesWhatAKernelKeepsFromAnEarlierCall) {
  const auto in_the_state = [](PrepareContext& p) {
    return Prepared(p).Run([](ExecutionContext& c) {
      DoubleFrom(c.State([&] { return c.input(0).ToVector<float>(); }), c);
    });
  };
  const auto in_the_kernel = [](PrepareContext& p) {
    return Prepared(p).Run([kept = std::make_shared<Floats>()](ExecutionContext& c) {
      if (kept->empty()) *kept = c.input(0).ToVector<float>();
      DoubleFrom(*kept, c);
    });
  };
  EXPECT_THAT(Verdict(in_the_state), HasSubstr("earlier call"));
  EXPECT_THAT(Verdict(in_the_kernel), HasSubstr("earlier call"));
}

void ThroughAStatic(ExecutionContext& c) {
  static Floats shared(2 * 8 * 3);
  std::copy_n(c.input(0).raw<float>(), c.input(0).size(), shared.begin());
  for (int64_t i = 0; i < c.input(0).size(); ++i)
    c.output(0).mutable_raw<float>()[i] = 2 * shared[i];
}

TEST(Harness, CatchesAKernelThatTwoThreadsCannotRun) {
  EXPECT_THAT(Verdict([](PrepareContext& p) { return Prepared(p).Run(ThroughAStatic); }),
              HasSubstr("two threads"));
  const auto under_a_lock = [](ExecutionContext& c) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    ThroughAStatic(c);
  };
  EXPECT_EQ(Verdict([&](PrepareContext& p) { return Prepared(p).Run(under_a_lock); }), "");
}

TEST(Harness, CatchesStrayReadsAndWrites) {
  using C = ExecutionContext;
  EXPECT_THAT(Verdict(Then([](C& c) {
                [[maybe_unused]] const volatile float past = c.input(0).raw<float>()[48];
              })),
              HasSubstr("read outside input 0"));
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
    return MessagesOf(internal::RunRecord(test.record(), registry));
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
