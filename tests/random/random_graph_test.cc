#include <gflags/gflags.h>
#include <gtest/gtest.h>

#include <cmath>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "oarlock/tests/random/random_graph.h"

DEFINE_uint32(first_graph, 0, "The seed of the first random graph.");
DEFINE_uint32(graphs, 300, "How many small random graphs to run. A fifth as many are large.");

namespace oarlock::test {
namespace {

std::string Difference(const Array& got, const Array& expected, double bound) {
  if (got.dims != expected.dims) return "the shapes differ";
  for (size_t i = 0; i < got.values.size(); ++i) {
    if (std::abs(got.values[i] - expected.values[i]) <= bound) continue;
    return oarlock::internal::StrCat("element ", i, " is ", got.values[i], ", not ",
                                     expected.values[i], " within ", bound);
  }
  return "";
}

// Fused, unfused and native runs must agree. Returns the kernels that ran.
std::set<std::string> ExpectAgreement(uint32_t graphs, bool large) {
  std::set<std::string> ran;
  for (uint32_t seed = FLAGS_first_graph; seed < FLAGS_first_graph + graphs; ++seed) {
    const RandomGraph graph = MakeRandomGraph(seed, large);
    const std::vector<Tensor> expected =
        graph.net.Run(Untuned({.use_onednn = false, .passes_off = {"all"}}));
    for (const Options& options :
         {Options{}, Options{.passes_off = {"all"}}, Options{.use_onednn = false}}) {
      const Session session(graph.net.program, DefaultRegistry(), options);
      std::string steps;
      session.Run(graph.net.inputs, [&](const StepInfo& step, std::span<const Tensor>, double) {
        ran.insert({step.backend + " " + step.op, step.kernel + " " + step.op});
        steps += step.name + " " + step.op + " " + step.kernel + " " + step.implementation + "\n";
      });
      // The second run finds the first one's values in the arena.
      const std::vector<Tensor> outputs = session.Run(graph.net.inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        EXPECT_EQ(Difference(Array::Of(outputs[i]), Array::Of(expected[i]), graph.bounds[i]), "")
            << "--first_graph=" << seed << " --graphs=1, output " << i << "\n"
            << graph.listing << steps;
      }
    }
  }
  return ran;
}

TEST(RandomGraphs, SmallOnesAgree) {
  const std::set<std::string> ran = ExpectAgreement(FLAGS_graphs, /*large=*/false);
  if (FLAGS_graphs < 300) return;
  for (const char* kernel : {"onednn fused_conv", "onednn fused_matmul", "onednn int8_conv",
                             "onednn int8_matmul", "native fused_conv_transpose"}) {
    EXPECT_TRUE(ran.contains(kernel)) << kernel;
  }
}

TEST(RandomGraphs, LargeOnesAgree) {
  const std::set<std::string> ran = ExpectAgreement((FLAGS_graphs + 4) / 5, /*large=*/true);
  if (FLAGS_graphs < 300) return;
  for (const char* kernel :
       {"direct fused_conv", "direct fused_input_conv", "overlap_add conv_transpose",
        "attention fused_attention", "native fused_elementwise"}) {
    EXPECT_TRUE(ran.contains(kernel)) << kernel;
  }
  for (const char* kernel : {"winograd fused_conv", "depthwise fused_depthwise_block"}) {
    EXPECT_EQ(ran.contains(kernel), HasBrgemm()) << kernel;
  }
}

}  // namespace
}  // namespace oarlock::test
