// Runs seeded random graphs through long sequences of shapes in one session, and compares each
// result with that of a fresh session, which compiles for just that shape.

#include <gflags/gflags.h>
#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "oarlock/tests/shapes/support.h"

DEFINE_uint32(first_sequence, 0, "The seed of the first random graph with a sequence of shapes.");
DEFINE_uint32(sequences, 40, "How many random graphs to run through sequences of shapes.");

namespace oarlock::test {
namespace {

using oarlock::internal::StrCat;

// Each step makes $y from $a, and perhaps from $b, as exporters would write it. Every value is
// [batch, length, 8], with a length of its own. Other names that start with $ are the step's own.
// Some steps are valid only for some lengths, such as a sum of two values, which needs them equal
// or one of 1.
constexpr auto kSteps = std::to_array<std::string_view>({
    "$y = Tanh($a)",
    "$t = Sigmoid($a) $y = Mul($a, $t)",
    "$t = MatMul($a, w) $u = Add($t, bias) $y = Relu($u)",
    "$t = MatMul($a, wide) $u = Tanh($t) $v = MatMul($u, narrow) $y = Add($v, $a)",
    "$y = Concat<axis = 1>($a, $b)",
    "$t = Concat<axis = 1>($a, $b) $u = Concat<axis = 1>($b, $a) $y = Sub($t, $u)",
    "$y = Add($a, $b)",
    "$n = Shape<start = 1, end = 2>($b) $y = Slice($a, zero, $n, one)",
    "$n = Shape<start = 1, end = 2>($a) $h = Div($n, two) $y = Slice($a, $h, $n, one)",
    "$y = Slice($a, minus, least, one, minus)",
    "$s = Shape($a) $r = Reshape($a, rows) $t = MatMul($r, w) $y = Reshape<allowzero = 1>($t, $s)",
    "$m = ReduceSum($a, one) $s = Shape($b) $e = Expand($m, $s) $y = Mul($e, $b)",
    "$m = ReduceSum($a, one) $y = Add($b, $m)",
    "$y = LayerNormalization($a, bias, bias)",
    "$q = Mul($a, $a) $m = ReduceMean($q, minus) $e = Add($m, half) $r = Sqrt($e) $y = Div($a, $r)",
    "$k = Transpose<perm = [0, 2, 1]>($b) $s = MatMul($a, $k) $h = Mul($s, half) $p = Softmax($h) "
    "$y = MatMul($p, $b)",
    "$s = Shape($a) $n = Gather($s, index) $r = Range(nought, $n, index) $c = Cast<to = 1>($r) "
    "$u = Unsqueeze($c, one) $v = Sin($u) $y = Add($a, $v)",
    "$n = Size($b) $c = Cast<to = 1>($n) $d = Add($c, half) $y = Div($a, $d)",
    "$t = Transpose<perm = [0, 2, 1]>($a) $p = Pad($t, pads) $c = Conv($p, filters, bias) "
    "$r = Relu($c) $y = Transpose<perm = [0, 2, 1]>($r)",
    "$l, $r = Split<axis = 2, num_outputs = 2>($a) $n = Neg($r) $t = Concat<axis = 2>($n, $l) "
    "$u = Mul($t, bias) $v = Mul($a, bias) $y = Add($v, $u)",
    "$m = Shape<start = 1, end = 2>($a) $n = Shape<start = 1, end = 2>($b) $c = Less($m, $n) "
    "$y = If($c) <then_branch = a () => (float[] $t) { $t = Abs($b) }, "
    "else_branch = b () => (float[] $e) { $e = Concat<axis = 1>($a, $b) }>",
    "$m = ReduceSum<keepdims = 0>(x, others) $c = Greater($m, half) $y = Compress<axis = 1>(x, $c)",
    "$t = Transpose<perm = [1, 0, 2]>($a) $h = GRU<hidden_size = 8>($t, gates, gates) "
    "$q = Squeeze($h, one) $y = Transpose<perm = [1, 0, 2]>($q)",
    "$y = Loop(twice, , $a) <body = b (int64 $i, bool $go, float[] $v) => (bool $on, float[] $w) { "
    "$on = Identity($go) $m = ReduceSum($b, one) $w = Concat<axis = 1>($v, $m) }>",
});

std::string Weights(std::string_view name, const Dims& dims, uint32_t seed) {
  std::vector<std::string> values;
  for (const double value : Random(dims, seed).values) values.push_back(std::to_string(value / 4));
  return StrCat("float", dims, " ", name, " = {", oarlock::internal::Join(values), "}, ");
}

std::string RandomModel(std::mt19937& random) {
  static const std::string constants =
      StrCat(Weights("w", {8, 8}, 1), Weights("bias", {8}, 2), Weights("wide", {8, 512}, 3),
             Weights("narrow", {512, 8}, 4), Weights("filters", {8, 8, 3}, 5),
             Weights("gates", {1, 24, 8}, 6),
             "float half = {0.5}, int64 nought = {0}, int64 index = {1}, int64 twice = {2}, "
             "int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] minus = {-1}, "
             "int64[1] least = {-9999}, int64[2] rows = {-1, 8}, int64[2] others = {0, 2}, "
             "int64[6] pads = {0, 0, 2, 0, 0, 1}");
  Strings values = {"x", "z"};
  std::string nodes;
  for (int step = 0, steps = 2 + static_cast<int>(random() % 6); step < steps; ++step) {
    const std::string_view text = kSteps[random() % kSteps.size()];
    const std::string a = values[values.size() - 1 - random() % 2];
    const std::string b = values[random() % values.size()];
    for (size_t i = 0; i < text.size(); ++i) {
      const char name = text[i] == '$' ? text[i + 1] : ' ';
      if (name == 'a' || name == 'b') ++i;
      nodes += name == 'a'   ? a
               : name == 'b' ? b
               : name != ' ' ? StrCat("s", step)
                             : std::string(1, text[i]);
    }
    nodes += "\n";
    values.push_back(StrCat("s", step, "y"));
  }
  // Declared dims change which kernels are chosen, so half the graphs have none.
  const std::string type = random() % 2 == 0 ? "float[n, n, 8] " : "float[] ";
  return StrCat("g (", type, "x, ", type, "z) => (float[] ", values.back(), ", float[] ",
                values[values.size() - 2], ") <", constants, "> {\n", nodes, "}");
}

// Sizes of 0 and 1, sizes that equal each other or a fixed one, and sizes beyond the kernels'
// thresholds.
std::vector<Tensor> RandomInputs(std::mt19937& random) {
  constexpr auto kSizes =
      std::to_array({0, 1, 1, 2, 3, 3, 4, 5, 7, 8, 8, 9, 12, 13, 16, 31, 70, 150});
  const int64_t batch = kSizes[random() % 10];
  const int64_t length = kSizes[random() % kSizes.size()];
  const int64_t other = random() % 3 == 0 ? length : kSizes[random() % kSizes.size()];
  const Array x = Random({batch, length, 8}, random());
  return {random() % 8 == 0 ? F32(x, Layout::ChannelsLast(x.dims)) : F32(x),
          F32(Random({batch, other, 8}, random()))};
}

struct Outcome {
  std::vector<Tensor> outputs;
  std::string error;
};

Outcome Attempt(const Session& session, const std::vector<Tensor>& inputs) {
  try {
    return {session.Run(inputs)};
  } catch (const Error& error) {
    return {.error = error.what()};
  }
}

std::string StepsOf(const Session& session, const std::vector<Tensor>& inputs) {
  std::string text;
  for (const StepInfo& step : session.Explain(inputs)) {
    text += StrCat("\n", step.name, " = ", step.op, " by ", step.kernel,
                   step.in_place ? " in place" : "", " on ", oarlock::internal::Join(step.inputs));
  }
  return text;
}

TEST(ShapeSequences, GiveWhatAFreshSessionGives) {
  constexpr int kCalls = 24;
  int valid = 0;
  int compiled = 0;
  for (uint32_t seed = FLAGS_first_sequence; seed < FLAGS_first_sequence + FLAGS_sequences;
       ++seed) {
    std::mt19937 random(seed);
    const std::string model = RandomModel(random);
    Program program = FromText(model);
    const Options options{.use_onednn = seed % 5 != 0, .threads = 2, .plan_cache_capacity = 12};
    std::vector<std::vector<Tensor>> feeds;
    std::vector<Outcome> expected;
    for (int call = 0; call < kCalls; ++call) {
      feeds.push_back(RandomInputs(random));
      expected.push_back(Attempt(Session(program, DefaultRegistry(), options), feeds.back()));
      valid += expected.back().error.empty() ? 1 : 0;
    }

    const auto compilations = CountCompilations(program);
    const Session session(program, DefaultRegistry(), options);
    const auto run_from = [&](int first) {
      for (int i = 0; i < kCalls; ++i) {
        const int call = (first + i) % kCalls;
        const Outcome got = Attempt(session, feeds[call]);
        std::string fault = got.error != expected[call].error ? "the error is: " + got.error : "";
        for (size_t k = 0; fault.empty() && k < expected[call].outputs.size(); ++k)
          fault =
              Mismatch(got.outputs[k], Array::Of(expected[call].outputs[k]), /*tolerance=*/1e-5);
        ASSERT_EQ(fault, "") << "--first_sequence=" << seed << " --sequences=1, call " << call
                             << " on " << ToString(feeds[call][0].desc()) << " and "
                             << ToString(feeds[call][1].desc())
                             << model.substr(model.rfind("> {\n")) << StepsOf(session, feeds[call]);
      }
    };
    std::vector<std::jthread> others;
    for (int i = 1; seed % 4 == 0 && i < 3; ++i) others.emplace_back(run_from, 7 * i);
    run_from(0);
    others.clear();
    compiled += *compilations;
  }
  // The test would prove little if the calls failed, or if each was compiled afresh.
  if (FLAGS_sequences < 40) return;
  EXPECT_GT(valid, FLAGS_sequences * kCalls * 3 / 4);
  EXPECT_LT(compiled, valid * 3 / 4);
}

}  // namespace
}  // namespace oarlock::test
