#include "lrn.h"

#include <cmath>
#include <cstdlib>

#include "oarlock/tests/harness/op_test.h"

namespace acme {
namespace {

using oarlock::Dims;
using oarlock::test::Array;
using oarlock::test::Arrays;

Array NaiveLrn(const Arrays& in) {
  const Array& x = in[0];
  return Array::Generate(x.dims, [&](const Dims& i) {
    double sum = 0;
    for (int64_t c = 0; c < x.dims[1]; ++c) {
      if (std::abs(c - i[1]) <= 2) sum += std::pow(x({i[0], c, i[2], i[3]}), 2);
    }
    return x(i) * std::pow(1 + 0.5 * sum / 5, -0.75);
  });
}

// Both kernels, in every layout.
OARLOCK_OP_TESTS(Lrn, test) {
  test(Lrn{.alpha = 0.5})
      .Shapes({{2, 32, 3, 5}, {1, 17, 2, 2}, {3, 3, 3, 3}, {0, 4, 2, 2}})
      .Reference(NaiveLrn);
}

}  // namespace
}  // namespace acme
