#include "swiglu.h"

#include <gflags/gflags.h>

#include <cmath>

#include "oarlock/tests/harness/op_test.h"

// A host's flags may have the names of Oarlock's.
DEFINE_bool(use_mkldnn, true, "Run ops on oneDNN.");

namespace acme {
namespace {

// This tests both kernels and the gradient, in every layout.
OARLOCK_OP_TESTS(SwiGlu, test) {
  test(SwiGlu{.beta = 1.5})
      .Shapes({{2, 17, 3, 5}, {4, 16}, {}, {0, 3}})
      .Reference(oarlock::test::Broadcasting(
          [](double gate, double x) { return gate * (1 + std::tanh(0.75 * gate)) / 2 * x; }))
      .CheckGradient();
}

}  // namespace
}  // namespace acme
