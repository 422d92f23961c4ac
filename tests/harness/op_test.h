// The test harness for ops. You write a "record": an op, some input shapes and a reference
// implementation. The harness then checks each of the op's kernels against the reference, for every
// dtype and input layout. docs/testing.md is the guide.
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
#include "oarlock/tests/harness/record.h"

namespace oarlock::test {

// Builds one record. It needs a reference and at least one case; the other settings are optional.
class OpTest {
 public:
  explicit OpTest(const Op& op) : record_{.op = op} {}
  template <oarlock::internal::OpStruct T>
  explicit OpTest(const T& op) : record_{.op = op, .num_fields = internal::CountFields<T>()} {}

  // Adds a case for each shape, in which every required input has that shape.
  OpTest& Shapes(const std::vector<Dims>& shapes);
  // Adds one case, with a shape for each input.
  OpTest& Case(std::vector<Dims> shapes);
  // Sets the function that computes the right answer in f64. It should share no code with the
  // kernels. ReferenceMany is for an op with several outputs.
  OpTest& Reference(ReferenceFunction reference);
  OpTest& ReferenceMany(std::function<Arrays(const Arrays&)> reference);
  // Sets the range of an input's random values. The default is [-3, 3].
  OpTest& Range(int input, double low, double high);
  // Sets a function that changes the random inputs before they are used.
  OpTest& Adjust(std::function<void(Arrays&)> adjust);
  // Fixes the dtype of one input. The others have the dtype that the kernel is being tested for.
  OpTest& InputDType(int input, DType dtype);
  // Sets the tolerance for f32 results, which is 1e-5 by default. Mismatch in compare.h defines it.
  OpTest& Tolerance(double tolerance);
  // Also compares the op's gradients with central differences of the reference. This tests each
  // kernel of the "_grad" ops that the gradients use, so those ops need no record of their own.
  OpTest& CheckGradient();
  // Allows the backend's kernels to decline every case, if `condition` holds. Otherwise a kernel
  // that never runs fails the test.
  OpTest& MayDecline(std::string_view backend, bool condition = true);
  // Allows the same for the kernels of the op's gradient.
  OpTest& GradientMayDecline(std::string_view backend, bool condition = true);

  // Tests only the kernels of this name, which must accept every case. A selective kernel needs
  // such a record, and may decline all others. A kernel is selective if its priority is above its
  // backend's, or if it is in a selective backend, such as "tuned", and its op has other kernels.
  OpTest& ForKernel(std::string_view name);

  // Runs the record, and adds a GoogleTest failure for each kernel that fails. If the options rule
  // a kernel out, the test is reported as skipped.
  void Run(const std::shared_ptr<const Registry>& registry) const;

  // Only the harness itself uses this.
  const internal::Record& record() const { return record_; }

 private:
  internal::Record record_;
};

// Collects the records of one OARLOCK_OP_TESTS. Each becomes a test.
class OpSuite {
 public:
  OpTest& operator()(const Op& op) { return tests_.emplace_back(op); }
  template <oarlock::internal::OpStruct T>
  OpTest& operator()(const T& op) {
    return tests_.emplace_back(op);
  }
  const std::list<OpTest>& tests() const { return tests_; }

 private:
  std::list<OpTest> tests_;
};

// Returns the registry's ops that this binary does not fully test. Such an op has no record, has a
// gradient but no CheckGradient, or has a selective kernel but no ForKernel record.
std::vector<std::string> UntestedOps(const Registry& registry);

// Does the work of main(): parses the flags, and runs the records and all other GoogleTest tests.
// It adds a test that fails if an op or a kernel that is not built in has no record.
// A host that has flags of its own for the options passes `options`, which is called once those are
// parsed. Otherwise Oarlock's flags apply, whether or not the host defines some of their names.
int RunAllTests(int argc, char** argv, const std::shared_ptr<const Registry>& registry,
                const std::function<Options()>& options = {});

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
