// Variations of an ordinary case on which kernels tend to go wrong. A record's reference need not
// hold for them, so the right answer is that of the op's plain native kernel.

#ifndef OARLOCK_TESTS_HARNESS_HARD_CASES_H_
#define OARLOCK_TESTS_HARNESS_HARD_CASES_H_

#include <string>
#include <vector>

#include "oarlock/tests/harness/array.h"

namespace oarlock::test::internal {

struct HardCase {
  std::string name;
  std::vector<Tensor> inputs;
  // Terms may cancel in this case, so errors are measured against the size of the ordinary results.
  bool cancels = false;
  // A sum of equal terms rounds the same way at each step, so this case needs a wider tolerance.
  bool drifts = false;
};

// Returns cases in which each float input in turn has a NaN, an infinity, a huge value, only tiny
// values, or one value throughout.
std::vector<HardCase> SpecialValueCases(const Arrays& inputs, const std::vector<TensorType>& types);

// Returns cases in which each axis of the first two inputs in turn is cut to size 1, and has a
// stride that no dense layout would give it. Some of these cases are not valid for the op.
std::vector<HardCase> UnitAxisCases(const Arrays& inputs, const std::vector<TensorType>& types);

// Returns the layout with `stride` for each axis of size 1. No element moves.
Layout WithUnitStrides(const Dims& dims, const Layout& layout, int64_t stride);

}  // namespace oarlock::test::internal

#endif  // OARLOCK_TESTS_HARNESS_HARD_CASES_H_
