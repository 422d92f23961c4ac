// Collects the records of OARLOCK_OP_TESTS, and registers each as a GoogleTest test.

#include "oarlock/tests/harness/op_test.h"

#include <gflags/gflags.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>
#include <set>

#include "oarlock/framework/runtime/runtime.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/platform/flags.h"
#include "oarlock/tests/harness/gradient.h"
#include "oarlock/tests/harness/runner.h"

DEFINE_string(test_layout, "", "Test op inputs in this layout only, or each in its own.");
DEFINE_string(test_backend, "", "Test the kernels of this backend only.");
DEFINE_int32(test_case, -1, "Test only this case of each record, counting from 0.");
DEFINE_uint32(test_seed, 1, "The seed of the op tests' inputs.");

namespace oarlock::test {
namespace {

std::function<Options()>& OptionsSource() {
  static std::function<Options()> source = OptionsFromFlags;
  return source;
}

std::string RerunFlags(const internal::Settings& rerun) {
  using oarlock::internal::StrCat;
  const ::testing::TestInfo* test = ::testing::UnitTest::GetInstance()->current_test_info();
  std::string flags = "Rerun with";
  if (test != nullptr)
    flags += StrCat(" --gtest_filter=", test->test_suite_name(), ".", test->name());
  if (!rerun.backend.empty()) flags += " --test_backend=" + rerun.backend;
  if (rerun.only_case >= 0) flags += StrCat(" --test_case=", rerun.only_case);
  if (!rerun.layouts.empty())
    flags += " --test_layout=" + oarlock::internal::Join(rerun.layouts, ",");
  return StrCat(flags, " --test_seed=", rerun.seed);
}

internal::Settings SettingsFromFlags() {
  return {OptionsSource()(), oarlock::internal::SplitText(FLAGS_test_layout, ','),
          FLAGS_test_backend, FLAGS_test_case, FLAGS_test_seed};
}

struct Suite {
  const char* name;
  void (*fill)(OpSuite&);
  const char* file;
  int line;
  OpSuite records;
};

std::list<Suite>& Suites() {
  static std::list<Suite> suites;
  return suites;
}

class FunctionTest : public ::testing::Test {
 public:
  explicit FunctionTest(std::function<void()> body) : body_(std::move(body)) {}
  void TestBody() override { body_(); }

 private:
  std::function<void()> body_;
};

void AddTest(const char* suite, const std::string& name, const char* file, int line,
             const std::function<void()>& body) {
  ::testing::RegisterTest(suite, name.c_str(), nullptr, nullptr, file, line,
                          [body] { return new FunctionTest(body); });
}

// Fails for each untested op that the host has added, or has added a kernel to.
void ExpectAdditionsTested(const Registry& registry) {
  const Registry builtin = BuiltinRegistry();
  for (const std::string& op : UntestedOps(registry)) {
    EXPECT_TRUE(builtin.HasOp(op) && builtin.Kernels(op).size() == registry.Kernels(op).size())
        << "op '" << op << "' has no record, or has a gradient and no CheckGradient";
  }
}

}  // namespace

OpTest& OpTest::Shapes(const std::vector<Dims>& shapes) {
  for (const Dims& shape : shapes)
    Case(std::vector<Dims>(record_.op.model().arity().min_inputs, shape));
  return *this;
}

OpTest& OpTest::Case(std::vector<Dims> shapes) {
  record_.cases.push_back(std::move(shapes));
  return *this;
}

OpTest& OpTest::Reference(ReferenceFunction reference) {
  return ReferenceMany(
      [reference = std::move(reference)](const Arrays& in) { return Arrays{reference(in)}; });
}

OpTest& OpTest::ReferenceMany(std::function<Arrays(const Arrays&)> reference) {
  record_.reference = std::move(reference);
  return *this;
}

OpTest& OpTest::Range(int input, double low, double high) {
  record_.ranges[input] = {low, high};
  return *this;
}

OpTest& OpTest::Adjust(std::function<void(Arrays&)> adjust) {
  record_.adjust = std::move(adjust);
  return *this;
}

OpTest& OpTest::InputDType(int input, DType dtype) {
  record_.dtypes[input] = dtype;
  return *this;
}

OpTest& OpTest::Tolerance(double tolerance) {
  record_.tolerance = tolerance;
  return *this;
}

OpTest& OpTest::CheckGradient() {
  record_.check_gradient = true;
  return *this;
}

OpTest& OpTest::MayDecline(std::string_view backend, bool condition) {
  if (condition) record_.may_decline.emplace_back(backend);
  return *this;
}

OpTest& OpTest::GradientMayDecline(std::string_view backend, bool condition) {
  if (condition) record_.gradient_may_decline.emplace_back(backend);
  return *this;
}

OpTest& OpTest::ForKernel(std::string_view name) {
  record_.kernel = name;
  return *this;
}

void OpTest::Run(const std::shared_ptr<const Registry>& registry) const {
  const internal::Outcome outcome = internal::RunRecord(record_, registry, SettingsFromFlags());
  for (const auto& [message, rerun] : outcome.failures)
    ADD_FAILURE() << message << "\n" << RerunFlags(rerun);
  if (outcome.failures.empty() && !outcome.skipped.empty())
    GTEST_SKIP() << oarlock::internal::Join(outcome.skipped, "\n");
}

std::vector<std::string> UntestedOps(const Registry& registry) {
  // Each pair is an op and a kernel's name, or "" for all of the op's kernels.
  std::set<std::pair<std::string, std::string>> tested;
  std::set<std::string_view> differentiated;
  for (const Suite& suite : Suites()) {
    for (const OpTest& test : suite.records.tests()) {
      const internal::Record& r = test.record();
      tested.emplace(r.op.name(), r.kernel);
      if (!r.check_gradient || !registry.HasOp(r.op.name())) continue;
      differentiated.insert(r.op.name());
      for (const std::vector<Dims>& shapes : r.cases) {
        for (const std::string& op :
             internal::GradientCall(r, shapes, DType::kF32, registry).gradient_ops)
          tested.emplace(op, "");
      }
    }
  }
  std::vector<std::string> ops = registry.OpNames();
  std::erase_if(ops, [&](const std::string& op) {
    if (registry.MakeOp(op).model().has_gradient() && !differentiated.contains(op)) return false;
    const auto& kernels = registry.Kernels(op);
    const bool general = tested.contains({op, ""});
    if (kernels.empty()) return general;
    return std::ranges::all_of(kernels, [&](const Kernel& kernel) {
      return tested.contains({op, kernel.name}) ||
             (general && !internal::IsSelective(registry, kernel)) ||
             internal::IsPromoted(registry, kernel);
    });
  });
  return ops;
}

bool internal::AddSuite(const char* name, void (*fill)(OpSuite&), const char* file, int line) {
  Suites().push_back({name, fill, file, line});
  return true;
}

int RunAllTests(int argc, char** argv, const std::shared_ptr<const Registry>& registry,
                const std::function<Options()>& options) {
  ::testing::InitGoogleTest(&argc, argv);
  if (options) {
    OptionsSource() = options;
  } else {
    oarlock::internal::AddMissingOptionFlags();
  }
  gflags::ParseCommandLineFlags(&argc, &argv, /*remove_flags=*/true);
  try {
    // This also fixes the ISA cap, for tests that make Options of their own.
    const internal::Settings settings = SettingsFromFlags();
    oarlock::internal::ValidatedOptions(*registry, settings.options);
    internal::CheckSettings(*registry, settings);
  } catch (const Error& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
  for (Suite& suite : Suites()) {
    suite.fill(suite.records);
    std::map<std::string_view, int> counts;
    for (const OpTest& test : suite.records.tests()) {
      const std::string_view op = test.record().op.name();
      AddTest(suite.name, oarlock::internal::StrCat(op, "_", counts[op]++), suite.file, suite.line,
              [&test, registry] { test.Run(registry); });
    }
  }
  AddTest("OpRecords", "CoverWhatTheHostAdds", __FILE__, __LINE__,
          [registry] { ExpectAdditionsTested(*registry); });
  return RUN_ALL_TESTS();
}

}  // namespace oarlock::test
