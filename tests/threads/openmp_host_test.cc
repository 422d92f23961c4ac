// Tests that a host's OpenMP settings and parallel regions do not change a result.
#include <gtest/gtest.h>
#include <omp.h>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

const Options kTwoThreads = Untuned({.threads = 2});

TEST(OpenmpHost, WithNoTeamsGetsAWholeProduct) {
  const Arrays in = {Random({64, 64}, 1), Random({64, 64}, 2)};
  const Net net = Single(Matmul{}, {F32(in[0]), F32(in[1])});
  ASSERT_EQ(net.OnlyStep(kTwoThreads).backend, "onednn");
  const int levels = omp_get_max_active_levels();
  omp_set_max_active_levels(0);
  EXPECT_TRUE(Holds(net.Run(kTwoThreads)[0], NaiveMatmul(in)));
  omp_set_max_active_levels(levels);
}

// If oneDNN used OpenMP, its threads would wait for each other at a barrier in both of these calls.
TEST(OpenmpHost, GetsGradientsFromWithinItsParallelRegion) {
  const Array x = Random({8, 16, 12, 12}, 1);
  const Array channels = Random({16}, 2);
  const std::vector<std::pair<Gradients, Arrays>> calls = {
      {{Conv{.pads = {1, 1}}, {1}}, {x, Random({16, 16, 3, 3}, 3), Random(x.dims, 4)}},
      {{BatchNormTraining{}, {0}}, {x, channels, channels, Random(x.dims, 4)}}};
  for (const auto& call : calls) {
    const auto run = [&](const Eager& eager, DType dtype) {
      std::vector<Tensor> tensors;
      tensors.reserve(call.second.size());
      for (const Array& array : call.second) tensors.push_back(Typed(dtype, array));
      if (dtype == DType::kF32) {
        EXPECT_EQ(eager.Explain(call.first, tensors).back().backend, "onednn");
      }
      return eager.CallMany(call.first, tensors)[0];
    };
    const Eager eager(DefaultRegistry(), kTwoThreads);
    const Array expected = Array::Of(run(eager, DType::kF64));
#pragma omp parallel num_threads(2)
    EXPECT_TRUE(Holds(run(eager, DType::kF32), expected));
  }
}

}  // namespace
}  // namespace oarlock::test
