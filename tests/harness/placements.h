// Runs a check with the inputs in each combination of layouts, and explains a failure.

#ifndef OARLOCK_TESTS_HARNESS_PLACEMENTS_H_
#define OARLOCK_TESTS_HARNESS_PLACEMENTS_H_

#include <functional>
#include <string>
#include <vector>

#include "oarlock/tests/harness/record.h"
#include "oarlock/tests/harness/spy.h"

namespace oarlock::test::internal {

// A Check returns a description of what is wrong, or "" if nothing is.
using Check = std::function<std::string(const std::vector<Tensor>&)>;

// What a test has found, and where.
struct Fault {
  std::string text;
  int case_number = -1;
  std::vector<std::string> layouts;

  explicit operator bool() const { return !text.empty(); }
};

// Calls `check` with the inputs in one combination of layouts after another, until it finds a
// fault. With `pairs`, any two inputs meet in every pair of layouts. `only` is Settings::layouts.
// The fault comes with a table of the layouts that pass and fail, which also shows what the kernel
// wanted and gave if `report` is that of its spy.
Fault InEveryLayout(const Arrays& inputs, const std::vector<TensorType>& types,
                    const std::vector<std::string>& only, bool pairs, const Check& check,
                    SpyReport* report = nullptr);

// Returns what the check finds, or the message of an error that it throws.
std::string FaultOf(const Check& check, const std::vector<Tensor>& tensors);

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_PLACEMENTS_H_
