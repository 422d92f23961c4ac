// Tests that random graphs give the same results with and without fusion, oneDNN and tuned kernels.

#include <gflags/gflags.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "oarlock/tests/harness/spy.h"
#include "oarlock/tests/random/random_graph.h"

DEFINE_uint32(first_graph, 0, "The seed of the first random graph.");
DEFINE_uint32(graphs, 300, "How many small random graphs to run. A fifth as many are large.");

namespace oarlock::test {
namespace {

std::string Difference(const Array& got, const Array& expected, double bound) {
  if (got.dims != expected.dims) return "the shapes differ";
  for (size_t i = 0; i < got.values.size(); ++i) {
    if (std::abs(got.values[i] - expected.values[i]) <= bound) continue;
    if (std::isnan(got.values[i]) && std::isnan(expected.values[i])) continue;
    return oarlock::internal::StrCat("element ", i, " is ", got.values[i], ", not ",
                                     expected.values[i], " within ", bound);
  }
  return "";
}

// Returns the same inputs, with a NaN in one of them.
std::vector<Tensor> WithANan(std::vector<Tensor> inputs, uint32_t seed) {
  Tensor& input = inputs[seed % 3 == 0 ? seed / 3 % inputs.size() : 0];
  Array values = Array::Of(input);
  values.values[seed * 7919U % values.values.size()] = std::nan("");
  input = F32(values, input.layout());
  return inputs;
}

// Checks that fused, unfused and native runs agree, and returns the kernels that ran.
std::set<std::string> ExpectAgreement(uint32_t graphs, bool large) {
  const internal::NoPrimitiveCache uncached;
  internal::SpyReport report;
  const std::shared_ptr<const Registry> guarded = internal::SpyOnAll(*DefaultRegistry(), report);
  std::set<std::string> ran;
  for (uint32_t seed = FLAGS_first_graph; seed < FLAGS_first_graph + graphs; ++seed) {
    const RandomGraph graph = MakeRandomGraph(seed, large);
    const Session plain(graph.net.program, DefaultRegistry(),
                        Untuned({.use_onednn = false, .passes_off = {"all"}}));
    // The second run finds the first one's values left in the arena, and has a NaN in an input. A
    // graph that quantises gets no NaN: it would become a number, which the bounds do not allow
    // for.
    const bool quantizes = graph.listing.find("quantize") != std::string::npos;
    const std::array feeds = {graph.net.inputs,
                              quantizes ? graph.net.inputs : WithANan(graph.net.inputs, seed)};
    std::array<Arrays, 2> expected;
    for (const int run : {0, 1}) {
      for (const Tensor& output : plain.Run(feeds[run])) expected[run].push_back(Array::Of(output));
    }
    for (const Options& options :
         {Options{}, Options{.passes_off = {"all"}}, Options{.use_onednn = false}}) {
      const Session session(graph.net.program, guarded, options);
      std::string steps;
      for (const StepInfo& step : session.Explain(graph.net.inputs)) {
        ran.insert({step.backend + " " + step.op, step.kernel + " " + step.op});
        steps += step.name + " " + step.op + " " + step.kernel + " " + step.implementation + "\n";
      }
      for (const int run : {0, 1}) {
        const std::vector<Tensor> outputs = session.Run(feeds[run]);
        std::string fault = std::exchange(report.fault, "");
        for (size_t i = 0; fault.empty() && i < outputs.size(); ++i)
          fault = Difference(Array::Of(outputs[i]), expected[run][i], graph.bounds[i]);
        EXPECT_EQ(fault, "") << "--first_graph=" << seed << " --graphs=1, run " << run << "\n"
                             << graph.listing << steps;
      }
    }
  }
  return ran;
}

TEST(RandomGraphs, SmallOnesAgree) {
  const std::set<std::string> ran = ExpectAgreement(FLAGS_graphs, /*large=*/false);
  if (FLAGS_graphs < 300) return;
  for (const char* kernel :
       {"onednn fused_conv", "onednn int8_conv", "native fused_conv_transpose"})
    EXPECT_TRUE(ran.contains(kernel)) << kernel;
  EXPECT_EQ(ran.contains("onednn fused_matmul"), HasBrgemm());
  EXPECT_EQ(ran.contains("onednn int8_matmul"), HasVnni());
}

TEST(RandomGraphs, LargeOnesAgree) {
  const std::set<std::string> ran = ExpectAgreement((FLAGS_graphs + 4) / 5, /*large=*/true);
  if (FLAGS_graphs < 300) return;
  for (const char* kernel :
       {"direct fused_conv", "direct fused_input_conv", "overlap_add conv_transpose",
        "attention fused_attention", "tuned fused_elementwise"}) {
    EXPECT_TRUE(ran.contains(kernel)) << kernel;
  }
  for (const char* kernel : {"winograd fused_conv", "depthwise fused_depthwise_block"}) {
    EXPECT_EQ(ran.contains(kernel), HasBrgemm()) << kernel;
  }
}

}  // namespace
}  // namespace oarlock::test
