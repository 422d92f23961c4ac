// Converts Attention and RotaryEmbedding. Attention's inputs are: 0 queries, 1 keys, 2 values, 3
// mask, 4 past keys, 5 past values, and 6 the number of valid keys in each sample.

#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// Adding this to a score makes softmax ignore its key.
constexpr double kMasked = -std::numeric_limits<double>::infinity();

// Returns an input as [batch, heads, steps, size]. An input of rank 3 is [batch, steps, heads *
// size], and `attribute` gives its number of heads.
Value SplitHeads(OnnxNode& n, size_t input, std::string_view attribute) {
  if (n.rank(input) == 4) return n.in(input);
  OARLOCK_ENFORCE(n.rank(input) == 3, "input ", input, " must have rank 3 or 4");
  const Dims& dims = n.dims(input);
  const auto heads = n.Get<int64_t>(attribute);
  OARLOCK_ENFORCE(heads > 0 && dims[2] % heads == 0, Quoted(attribute), " must divide ", dims[2]);
  return n(Transpose{{0, 2, 1, 3}},
           n.Reshaped(n.in(input), {dims[0], dims[1], heads, dims[2] / heads}));
}

// Undoes SplitHeads on a result, if input 0 has rank 3.
Value JoinHeads(OnnxNode& n, Value y) {
  if (n.rank() == 4) return y;
  const Dims& dims = n.type(y).dims;
  return n.Reshaped(n(Transpose{{0, 2, 1, 3}}, y),
                    {dims[0], dims[2], NumElements({dims[1], dims[3]})});
}

// Returns the keys (input 1) or the values (input 2) appended to their past, and sets that as the
// node's output of the same index. For grouped-query attention, the returned heads are repeated to
// match the queries' `heads`.
Value WithPast(OnnxNode& n, size_t input, int64_t heads) {
  Value all = SplitHeads(n, input, "kv_num_heads");
  if (n.has(input + 3)) all = n(Concat{2}, n.in(input + 3), all);
  n.Set(input, all);
  const Dims& dims = n.type(all).dims;
  if (dims[1] == heads) return all;
  OARLOCK_ENFORCE(dims[1] > 0 && heads % dims[1] == 0, "the ", dims[1], " heads of input ", input,
                  " do not divide the ", heads, " heads of the queries");
  const Expand repeat{{dims[0], dims[1], heads / dims[1], dims[2], dims[3]}};
  return n.Reshaped(n(repeat, n(Unsqueeze{{2}}, all)), {dims[0], heads, dims[2], dims[3]});
}

// Returns what the mask, the key counts and causality add to the scores, which are [batch, heads,
// queries, keys]. Returns nothing if the node has none of them.
std::optional<Value> AttentionBias(OnnxNode& n, const TensorType& scores) {
  const int64_t queries = scores.dims[2];
  const int64_t keys = scores.dims[3];
  std::optional<Value> bias;
  const auto keep_only = [&](Value kept) {
    bias =
        n(Where{}, kept, bias ? *bias : n.Scalar(scores.dtype, 0), n.Scalar(scores.dtype, kMasked));
  };
  if (n.has(3)) {
    if (n.dtype(3) == DType::kBool) {
      keep_only(n.in(3));
    } else {
      bias = n.As(scores.dtype, n.in(3));
    }
    // From opset 24 on, a mask may be too short, and the keys past its end are masked.
    if (n.opset() >= 24 && n.rank(3) > 0 && n.dim(3, -1) < keys) {
      Pad pad{.pads = std::vector<int64_t>(2 * n.rank(3)), .value = kMasked};
      pad.pads.back() = keys - n.dim(3, -1);
      bias = n(pad, *bias);
    }
  }
  // The causal mask lets query i see the keys up to i + offset.
  Value offset = n.Scalar(DType::kI64, n.has(4) ? static_cast<double>(n.dim(4, 2)) : 0);
  if (n.has(6)) {
    OARLOCK_ENFORCE(n.dims(6) == Dims{scores.dims[0]}, "it needs a length for each of the batch");
    const Value lengths = n.Reshaped(n.in(6), {scores.dims[0], 1, 1, 1});
    keep_only(n(Less{}, n.Iota(keys), lengths));
    if (!n.has(4)) offset = n(Sub{}, lengths, n.Like(lengths, static_cast<double>(queries)));
  }
  if (n.Get("is_causal", false))
    keep_only(n(LessEqual{}, n.Iota(keys), n(Add{}, n.Iota(queries, 1), offset)));
  return bias;
}

Value ConvertAttention(OnnxNode& n) {
  OARLOCK_ENFORCE(n.has(4) == n.has(5), "it needs both the past keys and values, or neither");
  const int mode = n.Get("qk_matmul_output_mode", 0);
  OARLOCK_ENFORCE(mode >= 0 && mode <= 3, "'qk_matmul_output_mode' is ", mode);
  // Output 3 holds the scores after the step that `mode` selects: the product (0), the soft cap
  // (1), the bias (2) or the softmax (3).
  const auto is_output = [&](int step) { return n.wants(3) && mode == step; };
  const auto set_output = [&](Value scores) { n.Set(3, n.As(n.dtype(), scores)); };

  const DType dtype = n.WorkingDType();
  const Value q = n.As(dtype, SplitHeads(n, 0, "q_num_heads"));
  const Dims& dims = n.type(q).dims;
  const Value k = n.As(dtype, WithPast(n, 1, dims[1]));
  const Value v = n.As(dtype, WithPast(n, 2, dims[1]));
  // The scale is applied by a Mul, because the pattern that fuses attention expects one.
  const Value scale = n.Like(q, n.Get("scale", 1 / std::sqrt(static_cast<double>(dims[3]))));
  Value scores = n(Matmul{.transpose_y = true}, n(Mul{}, q, scale), k);
  const TensorType type = n.type(scores);
  if (is_output(0)) set_output(scores);
  if (const double cap = n.Get("softcap", 0.0); cap > 0)
    scores = Times(n, n(Tanh{}, Times(n, scores, 1 / cap)), cap);
  if (is_output(1)) set_output(scores);

  std::optional<Value> bias = AttentionBias(n, type);
  if (is_output(2)) set_output(bias ? n(Add{}, scores, *bias) : scores);
  // A query whose keys are all masked must give zeros. Its bias is set to 0, so that softmax makes
  // no NaN, and its result is zeroed afterwards.
  std::optional<Value> all_masked;
  if (bias && (n.has(3) || n.has(6))) {
    const Dims axes = n.type(*bias).dims.empty() ? Dims{} : Dims{-1};
    all_masked = n(Equal{}, n(ReduceMax{axes, true}, *bias), n.Like(q, kMasked));
  }
  if (bias) scores = n(Add{}, scores, ZeroMasked(n, all_masked, *bias));
  OARLOCK_ENFORCE(n.type(scores) == type, "the mask does not fit the scores, ", type);

  const bool in_f64 = n.Get<int64_t>("softmax_precision") == OnnxTypeOf(DType::kF64);
  const Value weights = n.As(dtype, n(Softmax{-1}, in_f64 ? n.As(DType::kF64, scores) : scores));
  if (is_output(3)) set_output(ZeroMasked(n, all_masked, weights));
  return n.As(n.dtype(), JoinHeads(n, ZeroMasked(n, all_masked, n(Matmul{}, weights, v))));
}

// Treats the first values of each head as pairs (a, b), and rotates each pair like a complex
// number. Inputs 1 and 2 hold the cosines and sines, and the optional input 3 the positions at
// which to look them up.
Value ConvertRotaryEmbedding(OnnxNode& n) {
  const Value x = SplitHeads(n, 0, "num_heads");
  const Dims& dims = n.type(x).dims;
  const auto given = n.Get<int64_t>("rotary_embedding_dim");
  const int64_t rotated = given == 0 ? dims[3] : given;
  OARLOCK_ENFORCE(rotated >= 0 && rotated <= dims[3] && rotated % 2 == 0, "it cannot rotate ",
                  rotated, " of a head's ", dims[3], " values in pairs");
  const int64_t pairs = rotated / 2;
  const auto table = [&](size_t input) {
    const Value rows = n.has(3) ? n(Gather{}, n.in(input), n.in(3)) : n.in(input);
    OARLOCK_ENFORCE(n.type(rows).rank() == 3 && n.type(rows).dims[2] >= pairs, "input ", input,
                    " must give ", pairs, " values for each step of the batch");
    return n(Unsqueeze{{1}}, n.Sliced(rows, 2, 0, pairs));
  };
  const Value cos = table(1);
  const Value sin = table(2);
  const bool interleaved = n.Get("interleaved", false);
  const Value whole = n.Sliced(x, 3, 0, rotated);
  const Value a =
      n(interleaved ? Slice{{0}, {rotated}, {3}, {2}} : Slice{{0}, {pairs}, {3}}, whole);
  const Value b =
      n(interleaved ? Slice{{1}, {rotated}, {3}, {2}} : Slice{{pairs}, {rotated}, {3}}, whole);
  Value y;
  if (interleaved) {
    const Unsqueeze column{{4}};
    y = n(Concat{4}, n(column, n(Sub{}, n(Mul{}, a, cos), n(Mul{}, b, sin))),
          n(column, n(Add{}, n(Mul{}, a, sin), n(Mul{}, b, cos))));
  } else {
    // This is how models spell it without the op, which is what the pattern that fuses it expects.
    const Value turned = n(Concat{3}, n(Mul{}, b, n.Like(b, -1)), a);
    y = n(Add{}, n(Mul{}, whole, n(Concat{3}, cos, cos)), n(Mul{}, turned, n(Concat{3}, sin, sin)));
  }
  y = n.Reshaped(y, {dims[0], dims[1], dims[2], rotated});
  if (rotated < dims[3]) y = n(Concat{3}, y, n.Sliced(x, 3, rotated, dims[3]));
  return JoinHeads(n, y);
}

}  // namespace

Converters AttentionConverters() {
  return {{"Attention", ConvertAttention}, {"RotaryEmbedding", InF32<ConvertRotaryEmbedding>}};
}

}  // namespace oarlock::internal
