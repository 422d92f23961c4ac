// Declares the comparison of a kernel's result with its f64 reference.

#ifndef OARLOCK_TESTS_HARNESS_COMPARE_H_
#define OARLOCK_TESTS_HARNESS_COMPARE_H_

#include <string>

#include "oarlock/tests/harness/array.h"

namespace oarlock::test {

// Describes where `got` first differs from `expected`, or returns "" if they agree. Integers and
// bools must be exact, after the expected value is truncated and wrapped. A float may be off by
//
//   tolerance * (|expected| + max(largest finite |expected|, scale) / 5).
//
// A negative `tolerance` selects the default: 1e-5 for f32, 1e-12 for f64, 1e-3 for f16 and 8e-3
// for bf16.
std::string Mismatch(const Tensor& got, const Array& expected, double tolerance = -1,
                     double scale = 0);

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_HARNESS_COMPARE_H_
