// Tests what a new shape does again and what it does not, with a host's code that decides by
// shapes.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "oarlock/kernels/backend_names.h"
#include "oarlock/tests/shapes/support.h"
#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

// Divides x by its length. It lowers in one way to 100 elements, and in another beyond.
struct ByLength {
  static constexpr std::string_view kName = "by_length";
  static std::optional<Value> Lower(LowerBuilder& b) {
    const auto length = static_cast<double>(b.inputs()[0].dims[0]);
    if (length <= 100) return b.Add(Scale{1 / length}, {b.in(0)});
    return b.Add(Div{}, {b.in(0), b.Constant(F32(Full({1}, length)))});
  }
  static TensorType Infer(const TensorType& x) { return x; }
};

TEST(NewShapes, AHostsLoweringIsCalledAgain) {
  Program program;
  program.Output("y", program.Add(ByLength{}, {program.Input({"x"})}));
  const auto compilations = CountCompilations(program);
  const Session session(program, DefaultRegistry(), {.use_onednn = false});
  for (const auto& [length, compiled] :
       {std::pair(5, 1), {7, 1}, {100, 1}, {101, 2}, {6, 2}, {102, 3}}) {
    EXPECT_TRUE(Holds(session.Run({F32(Full({length}, 3))})[0], Full({length}, 3.0 / length)));
    EXPECT_EQ(*compilations, compiled) << length;
  }
}

TEST(NewShapes, AHostsPredicateIsAskedAgain) {
  Registry registry = BuiltinRegistry();
  // A softmax of one element is 1, whatever the element is.
  const auto is_single = [](const Match& m, Value v) { return m.type(v).dims.back() == 1; };
  registry.AddPattern(
      {.name = "single",
       .term = Term::Of<Softmax>({Term::Any("x")}).Where(is_single),
       .rewrite = [](const Match& m, Rewriter& r) { return r.Add(Scale{0, 1}, {m["x"]}); }});
  Program program;
  program.Output("y", program.Add(Softmax{-1}, {program.Input({"x"})}));
  const Session session(program, std::make_shared<Registry>(std::move(registry)));
  for (const int64_t length : {1, 4, 1, 5}) {
    const Tensor x = F32(Full({length + 2, length}, 3));
    EXPECT_TRUE(Holds(session.Run({x})[0], Full(x.dims(), 1.0 / length)));
    EXPECT_EQ(session.Explain({x}).at(0).op, length == 1 ? "scale" : "softmax");
  }
}

struct Doubled {
  static constexpr std::string_view kName = "doubled";
  static TensorType Infer(const TensorType& x) { return x; }
};

TEST(NewShapes, PrepareOnlyTheStepsThatChangeAndEqualOnesOnce) {
  const auto prepared = std::make_shared<std::vector<int64_t>>();
  Registry registry = BuiltinRegistry();
  registry.AddOps<Doubled>();
  registry.AddKernel<Doubled>(
      kNativeBackend, "loop", {DType::kF32}, [prepared](auto&, PrepareContext& p) {
        const int64_t count = prepared->emplace_back(NumElements(p.input(0).dims));
        return Prepared(p).Run([count](ExecutionContext& c) {
          for (int64_t i = 0; i < count; ++i)
            c.output(0).mutable_data<float>()[i] = 2 * c.input(0).data<float>()[i];
        });
      });
  Program program;
  for (const char* name : {"a", "b", "c"})
    program.Output(name, program.Add(Doubled{}, {program.Input({name})}));
  const Session session(program, std::make_shared<Registry>(std::move(registry)));
  const auto run = [&](const Dims& lengths) {
    prepared->clear();
    std::vector<Tensor> inputs;
    for (const int64_t length : lengths) inputs.push_back(F32(Full({length}, 1)));
    const std::vector<Tensor> outputs = session.Run(inputs);
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(Holds(outputs[i], Full({lengths[i]}, 2)));
    return Dims(prepared->begin(), prepared->end());
  };
  EXPECT_EQ(run({4, 9, 9}), (Dims{4, 9}));
  EXPECT_EQ(run({4, 10, 10}), Dims{10});
  EXPECT_EQ(run({5, 10, 10}), Dims{5});
  // The last two were equal only by chance. The compilation that tells them apart serves both
  // cases.
  EXPECT_EQ(run({5, 10, 11}), (Dims{5, 10, 11}));
  EXPECT_EQ(run({5, 11, 11}), Dims{11});
}

TEST(NewShapes, SizesFromDataNeedNoCompilation) {
  Program program = FromText(R"(g (float[n] x) => (float[] y) <float zero = {0}> {
      c = Greater(x, zero) k = Compress(x, c) y = Neg(k) })");
  const auto compilations = CountCompilations(program);
  const Session session(program, DefaultRegistry());
  for (int64_t kept = 13; kept < 40; ++kept) {
    const Array x =
        Array::Generate({kept + 5}, [&](const Dims& i) { return i[0] < kept ? 2 : -1; });
    EXPECT_TRUE(Holds(session.Run({F32(x)})[0], Full({kept}, -2)));
  }
  EXPECT_EQ(*compilations, 1);
}

TEST(NewShapes, TheStagesAroundALoopAreToldApart) {
  // After the loop, its result takes the place of `unused` among the inputs, and has the same
  // shape.
  const Session session(
      FromText(R"(g (float[2] x, float[2] unused) => (float[2] y) <int64 n = {3}> {
      y = Loop(n, , x) <body = b (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
        on = Identity(go) w = Add(v, v) }> })"),
      DefaultRegistry());
  for (int run = 0; run < 2; ++run)
    EXPECT_TRUE(Holds(session.Run({F32(Full({2}, 1)), F32(Full({2}, 5))})[0], Full({2}, 8)));
}

TEST(NewShapes, OneThatDoesNotFitNamesTheNodeAndHarmsNothing) {
  const Session session(
      FromText("g (float[n, 3] a, float[m, 3] b) => (float[] sum) { sum = Add(a, b) }"),
      DefaultRegistry());
  const auto add = [&](int64_t a, int64_t b) {
    return session.Run({F32(Full({a, 3}, 1)), F32(Full({b, 3}, 2))})[0];
  };
  EXPECT_TRUE(Holds(add(4, 4), Full({4, 3}, 3)));
  EXPECT_TRUE(Throws([&] { add(5, 6); }, "Add 'sum' on f32[5,3], f32[6,3]"));
  EXPECT_TRUE(Holds(add(6, 6), Full({6, 3}, 3)));
  EXPECT_TRUE(Holds(add(1, 6), Full({6, 3}, 3)));
}

TEST(NewShapes, OfImagesGenerateNoCodeForSmallOps) {
  const auto backends = [](const std::string& dims) {
    const Session session(FromText("g (float[" + dims + R"(] x) => (float[] y)
        <float[2, 2, 1, 1] w = {1, 2, 3, -4}> { c = Conv(x, w) y = MaxPool<kernel_shape = [2, 2]>(c) })"),
                          DefaultRegistry());
    std::set<std::string> all;
    for (const StepInfo& step : session.Explain({F32(Random({2, 2, 9, 9}, 1))}))
      all.insert(step.backend);
    return all;
  };
  EXPECT_FALSE(backends("2, 2, h, w").contains("onednn"));
  EXPECT_TRUE(backends("n, 2, 9, 9").contains("onednn"));
}

// A model whose weights, w, are large enough to be evicted once they are packed.
Program WithLargeWeights(const Array& weights, const std::string& inputs = "float[n, 128] x",
                         const std::string& nodes = "y = MatMul(x, w)") {
  std::vector<std::string> values;
  values.reserve(weights.values.size());
  for (const double value : weights.values) values.push_back(std::to_string(value));
  return FromText(oarlock::internal::StrCat("g (", inputs, ") => (float[] y) <float", weights.dims,
                                            " w = {", oarlock::internal::Join(values), "}> { ",
                                            nodes, " }"));
}

TEST(Weights, AreKeptIn16BitsIfExactAndComeBackWhole) {
  // bf16 holds 8 bits of a whole number, and f16 holds 11.
  for (const auto& [modulus, stored] : {std::pair(251, "in bf16"), {2039, "in f16"}, {4093, ""}}) {
    const Array w =
        Array::Generate({128, 139}, [&](const Dims& i) { return (i[0] * 139 + i[1]) % modulus; });
    Program program = WithLargeWeights(w);
    const Session tuned(program, DefaultRegistry());
    for (const int64_t rows : {1, 2, 3, 4, 7, 8, 9, 50}) {
      const Array x = Random({rows, 128}, rows);
      EXPECT_TRUE(Holds(tuned.Run({F32(x)})[0], NaiveMatmul({x, w}))) << rows;
      const std::string how = tuned.Explain({F32(x)}).at(0).implementation;
      EXPECT_EQ(how.find("weights") != std::string::npos, *stored != '\0' && HasBrgemm()) << how;
      EXPECT_TRUE(how.ends_with(stored) || !HasBrgemm()) << how;
    }
    // Other sessions of the program, and its owner, still see the weights.
    const Array x = Random({3, 128}, 9);
    EXPECT_TRUE(Holds(Session(program, DefaultRegistry(), Untuned()).Run({F32(x)})[0],
                      NaiveMatmul({x, w})));
    program.MakeInput(program.Find("w"));
    EXPECT_EQ(Array::Of(program.inputs()[1].default_value).values, w.values);
  }
}

TEST(Weights, ComeBackWholeFromOnednnsFormat) {
  const Array w = Array::Generate({128, 139}, [](const Dims& i) { return i[0] * 139 + i[1]; });
  const Array x = Random({3, 128}, 1);
  Program program = WithLargeWeights(w);
  const Session session(program, DefaultRegistry(), Untuned());
  EXPECT_EQ(session.Explain({F32(x)}).at(0).backend == "onednn", HasBrgemm());
  EXPECT_TRUE(Holds(session.Run({F32(x)})[0], NaiveMatmul({x, w})));
  program.MakeInput(program.Find("w"));
  EXPECT_EQ(Array::Of(program.inputs()[1].default_value).values, w.values);
}

TEST(Weights, OfCellsAndTransposedConvolutionsAreEvictedAndComeBackWhole) {
  const auto check = [](const Dims& dims, const std::string& inputs, const std::string& nodes,
                        const std::vector<Tensor>& given, const std::string& kernel) {
    SCOPED_TRACE(nodes);
    Array w = Array::Zeros(dims);
    std::iota(w.values.begin(), w.values.end(), 1);
    Program program = WithLargeWeights(w, inputs, nodes);
    const auto* source = program.data().constants.at(0).second.raw<float>();
    const Session session(program, DefaultRegistry());
    const auto steps = session.Explain(given);
    EXPECT_TRUE(
        std::ranges::any_of(steps, [&](const auto& step) { return step.kernel == kernel; }));
    EXPECT_EQ(source[w.values.size() / 2], 0);  // A page that the system took back reads as zeros.
    program.MakeInput(program.Find("w"));
    EXPECT_EQ(Array::Of(program.inputs().back().default_value).values, w.values);
  };
  const std::vector<Tensor> sequence = {F32(Random({3, 1, 70}, 1)), F32(Random({2, 183, 70}, 2))};
  const std::string inputs = "float[3, 1, 70] x, float[2, 183, 70] u";
  const std::string gru = R"(y = GRU<hidden_size = 61, direction = "bidirectional">(x, u, )";
  check({2, 183, 61}, inputs, gru + "w)", sequence, "packed_cells");
  check({2, 61, 183}, inputs, "t = Transpose<perm = [0, 2, 1]>(w) " + gru + "t)", sequence,
        "packed_cells");
  check({72, 21, 12}, "float[1, 72, 9] x", "y = ConvTranspose<strides = [6]>(x, w)",
        {F32(Random({1, 72, 9}, 3))}, "overlap_add");
}

}  // namespace
}  // namespace oarlock::test
