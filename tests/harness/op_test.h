// Tests an op's kernels in every layout from one record. docs/testing.md is the guide.
//
//   OARLOCK_OP_TESTS(Cube, test) {
//     test(Cube{}).Shapes({{2, 17, 3, 5}, {}}).Reference(Elementwise([](double x) { ... }));
//   }

#ifndef OARLOCK_TESTS_HARNESS_OP_TEST_H_
#define OARLOCK_TESTS_HARNESS_OP_TEST_H_

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/tests/harness/array.h"

namespace oarlock::test {

namespace internal {

struct Record {
  Op op;
  std::vector<std::vector<Dims>> cases;
  std::function<Arrays(const Arrays&)> reference;
  std::map<int, std::pair<double, double>> ranges;
  std::map<int, DType> dtypes;
  std::function<void(Arrays&)> adjust;
  double tolerance = -1;
  bool check_gradient = false;
  std::vector<std::string> may_decline;
  std::string kernel;
  std::vector<std::string> gradient_may_decline;

  DType DTypeOfInput(int input, DType otherwise) const {
    return dtypes.contains(input) ? dtypes.at(input) : otherwise;
  }
};

}  // namespace internal

class OpTest {
 public:
  explicit OpTest(const Op& op) : record_{.op = op} {}

  // A case for each shape, in which every required input has that shape.
  OpTest& Shapes(const std::vector<Dims>& shapes);
  // One case, with a shape for each input.
  OpTest& Case(std::vector<Dims> shapes);
  // The right answer, in f64 and with no code of the kernels.
  OpTest& Reference(ReferenceFunction reference);
  OpTest& ReferenceMany(std::function<Arrays(const Arrays&)> reference);
  // Inputs are random in [-3, 3] unless a range is given.
  OpTest& Range(int input, double low, double high);
  // Changes the random inputs before they are used.
  OpTest& Adjust(std::function<void(Arrays&)> adjust);
  // Other inputs have the dtype that the kernel is being tested for.
  OpTest& InputDType(int input, DType dtype);
  // For f32, as Mismatch takes it.
  OpTest& Tolerance(double tolerance);
  // Compares the op's gradients with central differences of the reference, with each kernel of the
  // "_grad" ops that they use. Those need no record of their own.
  OpTest& CheckGradient();
  // Without this, a kernel that declines every case fails the test.
  OpTest& MayDecline(std::string_view backend, bool condition = true);
  // The same for the kernels of its gradient.
  OpTest& GradientMayDecline(std::string_view backend, bool condition = true);

  // Tests only the kernels of this name, which must take every case. One that comes before its
  // backend is for some problems only: it may decline other records, and needs one of its own.
  OpTest& ForKernel(std::string_view name);

  // Adds a GoogleTest failure for each kernel that fails.
  void Run(const std::shared_ptr<const Registry>& registry) const;

  // For the harness.
  const internal::Record& record() const { return record_; }

 private:
  internal::Record record_;
};

// Collects the records of one OARLOCK_OP_TESTS. Each becomes a test.
class OpSuite {
 public:
  OpTest& operator()(const Op& op) { return tests_.emplace_back(op); }
  const std::list<OpTest>& tests() const { return tests_; }

 private:
  std::list<OpTest> tests_;
};

// The registry's ops that no OARLOCK_OP_TESTS of this binary has a record for, no gradient
// check, or none for a kernel that needs its own.
std::vector<std::string> UntestedOps(const Registry& registry);

// A main(): reads the flags, and runs the records and every other test. One more test fails if the
// registry adds to the built-ins an op or a kernel that has no record.
int RunAllTests(int argc, char** argv, const std::shared_ptr<const Registry>& registry);

namespace internal {

bool AddSuite(const char* name, void (*fill)(OpSuite&), const char* file, int line);

}  // namespace internal
}  // namespace oarlock::test

// NOLINTBEGIN(bugprone-macro-parentheses): `test` is the name of a parameter.
#define OARLOCK_OP_TESTS(Suite, test)                                                  \
  static void Suite##Records(::oarlock::test::OpSuite& test);                          \
  [[maybe_unused]] static const bool k##Suite##Added =                                 \
      ::oarlock::test::internal::AddSuite(#Suite, Suite##Records, __FILE__, __LINE__); \
  static void Suite##Records(::oarlock::test::OpSuite& test)
// NOLINTEND(bugprone-macro-parentheses)

#endif  // OARLOCK_TESTS_HARNESS_OP_TEST_H_
