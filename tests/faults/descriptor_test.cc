// Tests problems that oneDNN accepts but computes wrongly. tests/sweep has many more like them.
#include <gtest/gtest.h>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/tests/harness/spy.h"
#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

void ExpectTransposedProduct(const Dims& perm) {
  const Array a = Random({1, 2, 2, 2}, 1);
  const Array b = Random({1, 2, 2, 2}, 2);
  Net net;
  const Value stored = net.In(b.Transposed(oarlock::internal::Inverse(perm)));
  net.Out(net(Matmul{}, {net.In(a), net(Transpose{perm}, {stored})}));
  EXPECT_TRUE(net.Gives({NaiveMatmul({a, b})})) << ToString(perm);
}

// Exporters produce such layouts for sequence-first attention with a batch of 1.
TEST(Descriptors, ABatchAxisOfSizeOneMayLieAnywhere) {
  const std::vector<Dims> perms = {
      {1, 2, 0, 3}, {1, 2, 3, 0}, {2, 1, 0, 3}, {2, 1, 3, 0}, {0, 2, 1, 3}};
  // With oneDNN's cache on, a wrong primitive for an earlier order would be reused for the last
  // one.
  for (const Dims& perm : perms) ExpectTransposedProduct(perm);
  const internal::NoPrimitiveCache uncached;
  for (const Dims& perm : perms) ExpectTransposedProduct(perm);
}

TEST(Descriptors, AStridedPointwiseWeightsGradientOfFewChannels) {
  internal::SpyReport report;
  const Eager eager(internal::SpyOnAll(*DefaultRegistry(), report));
  for (int64_t channels = 1; channels <= 4; ++channels) {
    const Array x = Random({2, channels, 8, 8}, 1);
    const Array dy = Random({2, 16, 4, 4}, 2);
    Array expected = Array::Zeros({16, channels, 1, 1});
    ForEachIndex(dy.dims, [&](const Dims& at) {
      for (int64_t c = 0; c < channels; ++c)
        expected({at[1], c, 0, 0}) += dy(at) * x({at[0], c, 2 * at[2], 2 * at[3]});
    });
    EXPECT_TRUE(Holds(
        eager.Call(Op(Gradients{Conv{.strides = {2, 2}}, {1}}), F32(x), F32(expected), F32(dy)),
        expected));
    EXPECT_EQ(report.fault, "");
  }
}

TEST(Descriptors, AReductionWhoseImageHasTheDimsOfItsInput) {
  const Array x = Random({1, 28, 28, 1}, 1);
  Array means = Array::Zeros({1, 1, 28, 1});
  ForEachIndex(x.dims, [&](const Dims& at) { means(at) += x(at) / 28; });
  EXPECT_TRUE(Single(ReduceMean{{1}, true}, {F32(x)}).Gives({means}));
}

}  // namespace
}  // namespace oarlock::test
