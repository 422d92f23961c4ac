#ifndef OARLOCK_TESTS_HARNESS_COMPARE_H_
#define OARLOCK_TESTS_HARNESS_COMPARE_H_

#include <string>

#include "oarlock/tests/harness/array.h"

namespace oarlock::test {

// Says where `got` first differs from `expected`, or returns "". Integers and bools must be exact,
// after truncation and wrapping. A float may be off by `tolerance` times the sum of its expected
// size and a fifth of the largest; the default is 1e-5 for f32 and 1e-12 for f64. The largest
// counts as `scale` at least.
std::string Mismatch(const Tensor& got, const Array& expected, double tolerance = -1,
                     double scale = 0);

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_HARNESS_COMPARE_H_
