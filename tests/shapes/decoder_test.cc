// Tests a decoder layer, as exporters write it, while its cache grows.

#include <gtest/gtest.h>

#include <limits>
#include <set>

#include "oarlock/tests/shapes/support.h"

namespace oarlock::test {
namespace {

// Four heads of queries share two of keys and values. `norm` makes `unit` from x, `rotary`
// makes q from h, and `attention` makes `a` from q, keys and values.
Program DecoderLayer(const std::string& norm, const std::string& rotary,
                     const std::string& attention) {
  return FromText(
      R"(g (float[1, n, 64] x, float[1, 2, p, 16] past, float[1, n, 8] angle, bool[n, t] seen)
      => (float[] y, float[] keys)
      <float two = {2}, float one = {1}, float eps = {0.001}, float half = {0.5}, float zero = {0},
       int64[1] last = {-1}, int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i8 = {8},
       int64[1] i16 = {16}, int64[4] heads = {1, -1, 4, 16}, int64[4] all = {1, 4, -1, 16},
       int64[5] copies = {1, 1, 2, 1, 1}, int64[3] merged = {4, -1, 16},
       int64[4] parted = {1, 4, 16, -1}, int64[1] i64 = {64}> { )" +
      norm + R"(
      split = Reshape(unit, heads) h = Transpose<perm = [0, 2, 1, 3]>(split)
      cos = Cos(angle) sin = Sin(angle) )" +
      rotary + R"(
      k = Slice(q, i0, i2, i1) keys = Concat<axis = 2>(past, k) values = Tanh(keys) )" +
      attention + R"(
      y = Transpose<perm = [0, 2, 1, 3]>(a) })");
}

constexpr const char* kNormInPieces = R"(
    squares = Pow(x, two) mean = ReduceMean(squares, last) sum = Add(mean, eps) root = Sqrt(sum)
    gain = Div(one, root) unit = Mul(x, gain))";
constexpr const char* kRotaryInPieces = R"(
    cc = Concat<axis = 2>(cos, cos) ss = Concat<axis = 2>(sin, sin) c = Unsqueeze(cc, i1)
    s = Unsqueeze(ss, i1) left = Mul(h, c) h1 = Slice(h, i0, i8, last) h2 = Slice(h, i8, i16, last)
    n2 = Neg(h2) turned = Concat<axis = -1>(n2, h1) right = Mul(turned, s) q = Add(left, right))";

// `transpose` makes kt from k3.
std::string AttentionInPieces(const std::string& transpose) {
  return R"(
    k1 = Unsqueeze(keys, i2) k2 = Expand(k1, copies) k3 = Reshape(k2, all)
    v1 = Unsqueeze(values, i2) v2 = Expand(v1, copies) v3 = Reshape(v2, all) )" +
         transpose + R"(
    qs = Mul(q, half) ks = Mul(kt, half) scores = MatMul(qs, ks)
    hidden = Log(zero) mask = Where(seen, zero, hidden) masked = Add(scores, mask) weights = Softmax(masked)
    nan = IsNaN(weights) safe = Where(nan, zero, weights) a = MatMul(safe, v3))";
}

void ExpectFusedAndReused(Program program) {
  const Session plain(program, DefaultRegistry(),
                      Untuned({.use_onednn = false, .passes_off = {"all"}}));
  const auto compilations = CountCompilations(program);
  const Session session(program, DefaultRegistry());
  Tensor past = F32(Full({1, 2, 0, 16}, 0));
  for (int step = 0; step < 12; ++step) {
    // The prompt is long enough for whole blocks of keys to be hidden. Its third query sees no key.
    const int64_t count = step == 0 ? 150 : 1;
    const int64_t before = past.dims()[2];
    const Array seen = Array::Generate({count, before + count}, [&](const Dims& i) {
      return i[0] != 2 && i[1] <= before + i[0] ? 1 : 0;
    });
    const std::vector<Tensor> inputs = {F32(Random({1, count, 64}, step)), past,
                                        F32(Random({1, count, 8}, 50 + step)),
                                        Typed(DType::kBool, seen)};
    const std::vector<Tensor> outputs = session.Run(inputs);
    EXPECT_TRUE(Holds(outputs[0], Array::Of(plain.Run(inputs)[0]))) << step;
    past = outputs[1];

    std::set<std::string> made;
    for (const StepInfo& info : session.Explain(inputs)) {
      made.insert(info.patterns.begin(), info.patterns.end());
      made.insert(info.op);  // ONNX's own RMS norm needs no pattern.
    }
    for (const char* pattern : {"rms_norm", "rotary", "attention", "grouped_heads"})
      EXPECT_TRUE(made.contains(pattern)) << pattern << " at step " << step;
  }
  EXPECT_EQ(*compilations, 2);  // One is for the prompt, and one for all the single tokens.
}

TEST(Decoder, InPieces) {
  ExpectFusedAndReused(DecoderLayer(kNormInPieces, kRotaryInPieces,
                                    AttentionInPieces("kt = Transpose<perm = [0, 1, 3, 2]>(k3)")));
}

TEST(Decoder, WithTheHeadsMergedForTheTranspose) {
  ExpectFusedAndReused(DecoderLayer(kNormInPieces, kRotaryInPieces, AttentionInPieces(R"(
      k4 = Reshape(k3, merged) k5 = Transpose<perm = [0, 2, 1]>(k4) kt = Reshape(k5, parted))")));
}

TEST(Decoder, InOnnxsOwnOps) {
  ExpectFusedAndReused(DecoderLayer("gains = Expand(two, i64) unit = RMSNormalization(x, gains)",
                                    "q = RotaryEmbedding(h, cos, sin)",
                                    "a = Attention(q, keys, values, seen)"));
}

TEST(Decoder, AHiddenKeyStillPassesOnItsNan) {
  const Dims dims = {1, 200, 4};
  const Array mask = Array::Generate({1, 200, 200}, [](const Dims& i) {
    return i[2] <= i[1] ? 0 : -std::numeric_limits<double>::infinity();
  });
  for (const int poisoned : {0, 1, 2}) {
    Arrays in = {Random(dims, 1), Random(dims, 2), Random(dims, 3)};
    in[poisoned].values.back() = std::numeric_limits<double>::quiet_NaN();
    Net net;
    const Value scores = net(Matmul{.transpose_y = true}, {net.In(in[0]), net.In(in[1])});
    net.Out(net(Matmul{}, {net(Softmax{-1}, {net(Add{}, {scores, net.In(mask)})}), net.In(in[2])}));
    EXPECT_EQ(net.Ops(), Strings{"fused_attention"});
    EXPECT_TRUE(Holds(net.Run()[0], Array::Of(net.Run(Untuned({.use_onednn = false}))[0])));
  }
}

}  // namespace
}  // namespace oarlock::test
