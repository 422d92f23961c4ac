// Attention and rotary embeddings.
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

using N = OnnxNode;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// An input as [batch, heads, steps, size]. One of rank 3 is [batch, steps, heads * size].
Value SplitHeads(N& n, size_t input, std::string_view attribute) {
  if (n.rank(input) == 4) return n.in(input);
  OARLOCK_ENFORCE(n.rank(input) == 3, "input ", input, " must have rank 3 or 4");
  const Dims& dims = n.dims(input);
  const auto heads = n.Get<int64_t>(attribute);
  OARLOCK_ENFORCE(heads > 0 && dims[2] % heads == 0, Quoted(attribute), " must divide ", dims[2]);
  return n(Transpose{{0, 2, 1, 3}},
           n.Shaped(n.in(input), {dims[0], dims[1], heads, dims[2] / heads}));
}

// Gives a result the rank of input 0 again.
Value JoinHeads(N& n, Value y) {
  if (n.rank() == 4) return y;
  const Dims& dims = n.type(y).dims;
  return n.Shaped(n(Transpose{{0, 2, 1, 3}}, y),
                  {dims[0], dims[2], NumElements({dims[1], dims[3]})});
}

// The keys (input 1) or the values (input 2) after their past, with one head for each of `heads`.
Value WithPast(N& n, size_t input, int64_t heads) {
  Value all = SplitHeads(n, input, "kv_num_heads");
  if (n.has(input + 3)) all = n(Concat{2}, n.in(input + 3), all);
  n.Set(input, all);
  const Dims& dims = n.type(all).dims;
  if (dims[1] == heads) return all;
  OARLOCK_ENFORCE(dims[1] > 0 && heads % dims[1] == 0, "the ", dims[1], " heads of input ", input,
                  " do not divide the ", heads, " heads of the queries");
  const Expand repeat{{dims[0], dims[1], heads / dims[1], dims[2], dims[3]}};
  return n.Shaped(n(repeat, n(Unsqueeze{{2}}, all)), {dims[0], heads, dims[2], dims[3]});
}

// What is added to the scores, which are [batch, heads, queries, keys]. Nothing if no key is
// hidden.
std::optional<Value> Bias(N& n, const TensorType& scores) {
  const int64_t queries = scores.dims[2];
  const int64_t keys = scores.dims[3];
  std::optional<Value> bias;
  const auto show_only = [&](Value shown) {
    bias = n(Where{}, shown, bias ? *bias : n.Scalar(scores.dtype, 0),
             n.Scalar(scores.dtype, kHidden));
  };
  if (n.has(3)) {
    if (n.dtype(3) == DType::kBool) {
      show_only(n.in(3));
    } else {
      bias = n.As(scores.dtype, n.in(3));
    }
    // From opset 24 on, a mask that is too short hides the keys past its end.
    if (n.opset() >= 24 && n.rank(3) > 0 && n.dim(3, -1) < keys) {
      Pad pad{.pads = std::vector<int64_t>(2 * n.rank(3)), .value = kHidden};
      pad.pads.back() = keys - n.dim(3, -1);
      bias = n(pad, *bias);
    }
  }
  // How many keys come before the first query's own.
  Value before = n.Scalar(DType::kI64, n.has(4) ? static_cast<double>(n.dim(4, 2)) : 0);
  if (n.has(6)) {
    OARLOCK_ENFORCE(n.dims(6) == Dims{scores.dims[0]}, "it needs a length for each of the batch");
    const Value lengths = n.Shaped(n.in(6), {scores.dims[0], 1, 1, 1});
    show_only(n(Less{}, n.Iota(keys), lengths));
    if (!n.has(4)) before = n(Sub{}, lengths, n.Like(lengths, static_cast<double>(queries)));
  }
  if (n.Get("is_causal", false))
    show_only(n(LessEqual{}, n.Iota(keys), n(Add{}, n.Iota(queries, 1), before)));
  return bias;
}

Value ConvertAttention(N& n) {
  OARLOCK_ENFORCE(n.has(4) == n.has(5), "it needs both the past keys and values, or neither");
  const int mode = n.Get("qk_matmul_output_mode", 0);
  OARLOCK_ENFORCE(mode >= 0 && mode <= 3, "'qk_matmul_output_mode' is ", mode);
  // Output 3 is the scores after one of the steps.
  const auto reached = [&](int step) { return n.wants(3) && mode == step; };
  const auto show = [&](Value scores) { n.Set(3, n.As(n.dtype(), scores)); };

  const DType dtype = n.WorkingDType();
  const Value q = n.As(dtype, SplitHeads(n, 0, "q_num_heads"));
  const Dims& dims = n.type(q).dims;
  const Value k = n.As(dtype, WithPast(n, 1, dims[1]));
  const Value v = n.As(dtype, WithPast(n, 2, dims[1]));
  // The scale is a Mul, as the pattern that fuses attention expects.
  const Value scale = n.Like(q, n.Get("scale", 1 / std::sqrt(static_cast<double>(dims[3]))));
  Value scores = n(Matmul{.transpose_y = true}, n(Mul{}, q, scale), k);
  const TensorType type = n.type(scores);
  if (reached(0)) show(scores);
  if (const double cap = n.Get("softcap", 0.0); cap > 0)
    scores = Times(n, n(Tanh{}, Times(n, scores, 1 / cap)), cap);
  if (reached(1)) show(scores);

  std::optional<Value> bias = Bias(n, type);
  if (reached(2)) show(bias ? n(Add{}, scores, *bias) : scores);
  // A query that sees no key gives zeros. It gets a bias of 0, so that softmax makes no NaN of it.
  std::optional<Value> blind;
  const auto unless_blind = [&](Value x) {
    return blind ? n(Where{}, *blind, n.Like(x, 0), x) : x;
  };
  if (bias && (n.has(3) || n.has(6))) {
    const Dims axes = n.type(*bias).dims.empty() ? Dims{} : Dims{-1};
    blind = n(Equal{}, n(ReduceMax{axes, true}, *bias), n.Like(q, kHidden));
  }
  if (bias) scores = n(Add{}, scores, unless_blind(*bias));
  OARLOCK_ENFORCE(n.type(scores) == type, "the mask does not fit the scores, ", type);

  const bool in_f64 = n.Get<int64_t>("softmax_precision") == OnnxTypeOf(DType::kF64);
  const Value weights = n.As(dtype, n(Softmax{-1}, in_f64 ? n.As(DType::kF64, scores) : scores));
  if (reached(3)) show(unless_blind(weights));
  return n.As(n.dtype(), JoinHeads(n, unless_blind(n(Matmul{}, weights, v))));
}

Value ConvertRotaryEmbedding(N& n) {
  const Value x = SplitHeads(n, 0, "num_heads");
  const Dims& dims = n.type(x).dims;
  const auto given = n.Get<int64_t>("rotary_embedding_dim");
  const int64_t turned = given == 0 ? dims[3] : given;
  OARLOCK_ENFORCE(turned >= 0 && turned <= dims[3] && turned % 2 == 0, "it cannot rotate ", turned,
                  " of a head's ", dims[3], " values in pairs");
  const int64_t pairs = turned / 2;
  const auto table = [&](size_t input) {
    const Value rows = n.has(3) ? n(Gather{}, n.in(input), n.in(3)) : n.in(input);
    OARLOCK_ENFORCE(n.type(rows).rank() == 3 && n.type(rows).dims[2] >= pairs, "input ", input,
                    " must give ", pairs, " values for each step of the batch");
    return n(Unsqueeze{{1}}, n.Part(rows, 2, 0, pairs));
  };
  const Value cos = table(1);
  const Value sin = table(2);
  const bool interleaved = n.Get("interleaved", false);
  const Value a = interleaved ? n(Slice{{0}, {turned}, {3}, {2}}, x) : n.Part(x, 3, 0, pairs);
  const Value b = interleaved ? n(Slice{{1}, {turned}, {3}, {2}}, x) : n.Part(x, 3, pairs, turned);
  const Value real = n(Sub{}, n(Mul{}, a, cos), n(Mul{}, b, sin));
  const Value imaginary = n(Add{}, n(Mul{}, a, sin), n(Mul{}, b, cos));
  const Unsqueeze column{{4}};
  Value y = interleaved ? n(Concat{4}, n(column, real), n(column, imaginary))
                        : n(Concat{3}, real, imaginary);
  y = n.Shaped(y, {dims[0], dims[1], dims[2], turned});
  if (turned < dims[3]) y = n(Concat{3}, y, n.Part(x, 3, turned, dims[3]));
  return JoinHeads(n, y);
}

}  // namespace

Converters AttentionConverters() {
  return {{"Attention", ConvertAttention}, {"RotaryEmbedding", InF32<ConvertRotaryEmbedding>}};
}

}  // namespace oarlock::internal
