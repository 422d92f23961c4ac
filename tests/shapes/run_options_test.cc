// Tests what a caller may add to a run: a state, memory for the outputs, and cancellation.

#include <gtest/gtest.h>
#include <set>

#include "oarlock/platform/buffer.h"
#include "oarlock/tests/shapes/support.h"

namespace oarlock::test {
namespace {

Session Accumulator() {
  return {FromText(R"(g (float[b, 2, n, 3] past, float[b, 2, m, 3] x, int64[1] i)
                      => (float[] present, float[] total) <int64[1] axis = {2}> {
                        present = Concat<axis = 2>(past, x)
                        sum = ReduceSum(present, axis)
                        total = Gather<axis = 2>(sum, i) })"),
          DefaultRegistry()};
}

Tensor Index(int i) { return Typed(DType::kI64, Full({1}, i)); }

TEST(State, AppendsInPlaceAndSurvivesAFailedRun) {
  const Session session = Accumulator();
  State state(session.program(), {{"present", "past"}});
  const Array all = Random({2, 2, 70, 3}, 1);
  const auto part = [&](int64_t begin, int64_t end) {
    return Array::Generate({2, 2, end - begin, 3},
                           [&](const Dims& i) { return all({i[0], i[1], begin + i[2], i[3]}); });
  };
  EXPECT_TRUE(Throws([&] { state.Get("past"); }, "no run has given a value"));
  session.RunWith({F32(part(0, 0)), F32(part(0, 2)), Index(0)}, {.state = &state});

  std::set<const std::byte*> homes;
  const StepObserver note_home = [&](const StepInfo& step, std::span<const Tensor> outputs,
                                     double) {
    if (step.op == "append") homes.insert(outputs[0].raw());
  };
  for (int64_t length = 2; length < 70; ++length) {
    const Tensor x = F32(part(length, length + 1));
    EXPECT_TRUE(
        Throws([&] { session.RunWith({{}, x, Index(5)}, {.state = &state}); }, "out of range"));
    const std::vector<Tensor> outputs =
        session.RunWith({{}, x, Index(0)}, {.state = &state, .observer = note_home});
    EXPECT_FALSE(outputs[0].defined());
    const Array seen = part(0, length + 1);
    Array total = Array::Zeros({2, 2, 1, 3});
    ForEachIndex(seen.dims, [&](const Dims& i) { total(i) += seen(i); });
    EXPECT_TRUE(Holds(outputs[1], total));
    EXPECT_EQ(Array::Of(state.Get("past")).values, seen.values);
  }
  // The cache has moved only when it doubled.
  EXPECT_GE(homes.size(), 1);
  EXPECT_LE(homes.size(), 10);

  // An input that is given replaces the state's.
  session.RunWith({F32(part(5, 7)), F32(part(7, 8)), Index(0)}, {.state = &state});
  EXPECT_EQ(Array::Of(state.Get("past")).values, part(5, 8).values);
}

TEST(State, CarriesAnyOutputAndChecksItsNames) {
  const Session session(FromText("g (float[2] a, float[2] b) => (float[2] c, float[2] d) { c = "
                                 "Identity(b) d = Add(a, b) }"),
                        DefaultRegistry());
  State state(session.program(), {{"c", "a"}, {"d", "b"}});
  session.RunWith({F32(Full({2}, 0)), F32(Full({2}, 1))}, {.state = &state});
  for (int i = 0; i < 8; ++i) session.RunWith({}, {.state = &state});
  EXPECT_TRUE(Holds(state.Get("b"), Full({2}, 55)));  // This is the tenth Fibonacci number.

  EXPECT_TRUE(Throws([&] { State(session.program(), {{"e", "a"}}); }, "no output 'e'"));
  EXPECT_TRUE(Throws([&] { State(session.program(), {{"c", "a"}, {"d", "a"}}); }, "tied twice"));
  EXPECT_TRUE(Throws([&] { Accumulator().RunWith({}, {.state = &state}); }, "another program"));
}

TEST(Outputs, GoToTheCallersMemory) {
  const Session session(
      FromText("g (float[n, n] x) => (float[] y) { t = Transpose(x) y = Add(t, x) }"),
      DefaultRegistry());
  const Array x = Random({5, 5}, 1);
  const Array expected =
      Array::Generate(x.dims, [&](const Dims& i) { return x(i) + x({i[1], i[0]}); });
  const Tensor input = F32(x);
  const Tensor plain = F32(Full(x.dims, 0));
  session.RunWith({input}, {.outputs = {plain}});
  const int64_t allocations = oarlock::internal::AllocationCount();
  EXPECT_EQ(session.RunWith({input}, {.outputs = {plain}})[0].raw(), plain.raw());
  EXPECT_EQ(oarlock::internal::AllocationCount(), allocations);
  EXPECT_TRUE(Holds(plain, expected));

  for (const Tensor& target : {F32(x, Layout({2, 12})), input}) {
    session.RunWith({input}, {.outputs = {target}});
    EXPECT_TRUE(Holds(target, expected));
  }
  EXPECT_TRUE(Throws([&] { session.RunWith({input}, {.outputs = {F32(Full({5, 4}, 0))}}); },
                     "output 'y' is f32[5,5], but the tensor given for it is f32[5,4]"));
}

TEST(Loops, CanBeCancelledAndRefuseGradients) {
  Program program = FromText(R"(g (float x, float limit) => (float y) <bool yes = {1}> {
      y = Loop(, yes, x) <body = b (int64 i, bool go, float v) => (bool on, float w) {
        w = Add(v, v) stop = Greater(w, limit) on = Not(stop) }> })");
  const Session session(program, DefaultRegistry());
  int asked = 0;
  const std::vector<Tensor> endless = {F32(Full({}, 0)), F32(Full({}, 100))};
  EXPECT_TRUE(
      Throws([&] { session.RunWith(endless, {.cancelled = [&] { return ++asked > 500; }}); },
             "cancelled", ErrorCode::kCancelled));
  const std::vector<Tensor> finite = {F32(Full({}, 1)), F32(Full({}, 100))};
  EXPECT_TRUE(Holds(session.Run(finite)[0], Full({}, 128)));
  EXPECT_EQ(session.Explain(finite).at(0).op, "loop");

  program.Output("dx", AppendBackward(program, program.Find("y"), {program.Find("x")})[0]);
  EXPECT_TRUE(Throws([&] { Session(program, DefaultRegistry()).Run(finite); }, "has no gradient",
                     ErrorCode::kUnsupported));
}

}  // namespace
}  // namespace oarlock::test
