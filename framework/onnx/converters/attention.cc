// Implements the pieces of attention, and converts ONNX's Attention, FlexAttention and
// RotaryEmbedding. Attention's inputs are: 0 queries, 1 keys, 2 values, 3 mask, 4 past keys, 5 past
// values, and 6 the number of valid keys in each sample.

#include "oarlock/framework/onnx/converters/attention.h"

#include <cmath>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {

Value SplitHeads(ImportedNode& n, Value x, int64_t heads) {
  const Dims dims = n.type(x).dims;
  OARLOCK_ENFORCE(dims.size() == 3,
                  "an input with its heads side by side must have rank 3, not shape ", dims);
  OARLOCK_ENFORCE(heads > 0 && dims[2] % heads == 0, "the number of heads, ", heads,
                  ", must divide ", dims[2]);
  return n(Transpose{{0, 2, 1, 3}}, n.Reshaped(x, {dims[0], dims[1], heads, dims[2] / heads}));
}

Value MergeHeads(ImportedNode& n, Value x) {
  const Dims dims = n.type(x).dims;
  return n.Reshaped(n(Transpose{{0, 2, 1, 3}}, x),
                    {dims[0], dims[2], NumElements({dims[1], dims[3]})});
}

Value RepeatHeads(ImportedNode& n, Value x, int64_t heads) {
  const Dims dims = n.type(x).dims;
  OARLOCK_ENFORCE(dims.size() == 4, "the keys and the values must have rank 4");
  if (dims[1] == heads) return x;
  OARLOCK_ENFORCE(dims[1] > 0 && heads % dims[1] == 0, "the ", dims[1],
                  " heads of the keys or values do not divide the ", heads,
                  " heads of the queries");
  const Expand repeat{{dims[0], dims[1], heads / dims[1], dims[2], dims[3]}};
  return n.Reshaped(n(repeat, n(Unsqueeze{{2}}, x)), {dims[0], heads, dims[2], dims[3]});
}

Value AttentionScores(ImportedNode& n, Value queries, Value keys, std::optional<double> scale) {
  const Dims dims = n.type(queries).dims;
  OARLOCK_ENFORCE(dims.size() == 4, "the queries must have rank 4");
  const Value factor = n.Like(queries, scale.value_or(1 / std::sqrt(static_cast<double>(dims[3]))));
  return n(Matmul{.transpose_y = true}, n(Mul{}, queries, factor), RepeatHeads(n, keys, dims[1]));
}

Value SoftCapped(ImportedNode& n, Value scores) {
  const double cap = n.Get("softcap", 0.0);
  return cap > 0 ? Times(n, n(Tanh{}, Times(n, scores, 1 / cap)), cap) : scores;
}

void AttentionBias::Add(Value term) {
  term = n_.As(type_.dtype, term);
  bias_ = bias_ ? n_(oarlock::Add{}, *bias_, term) : term;
}

void AttentionBias::KeepOnly(Value kept) {
  bias_ = n_(Where{}, kept, bias_ ? *bias_ : n_.Scalar(type_.dtype, 0),
             n_.Scalar(type_.dtype, kMasked));
}

// Returns how far each key lies ahead of each query.
Value AttentionBias::Distance(Value offset) {
  return n_(Sub{}, n_.Iota(type_.dims[3]), n_(oarlock::Add{}, n_.Iota(type_.dims[2], 1), offset));
}

void AttentionBias::LimitAhead(Value offset, int64_t reach) {
  KeepOnly(n_(LessEqual{}, Distance(offset), n_.Like(offset, static_cast<double>(reach))));
}

void AttentionBias::LimitBehind(Value offset, int64_t reach) {
  KeepOnly(n_(GreaterEqual{}, Distance(offset), n_.Like(offset, -static_cast<double>(reach))));
}

Value AttentionBias::AddedTo(Value scores) const {
  if (bias_) scores = n_(oarlock::Add{}, scores, *bias_);
  OARLOCK_ENFORCE(n_.type(scores) == type_, "the mask does not fit the scores, ", type_);
  return scores;
}

Value RotatePairs(ImportedNode& n, Value x, Value cosines, Value sines, int64_t rotated,
                  bool interleaved) {
  const Dims dims = n.type(x).dims;
  OARLOCK_ENFORCE(rotated >= 0 && rotated <= dims[3] && rotated % 2 == 0, "it cannot rotate ",
                  rotated, " of a head's ", dims[3], " values in pairs");
  const int64_t pairs = rotated / 2;
  const auto table = [&](Value rows) {
    OARLOCK_ENFORCE(n.type(rows).rank() == 3 && n.type(rows).dims[2] >= pairs,
                    "the cosines and sines must give ", pairs,
                    " values for each step of the batch");
    return n(Unsqueeze{{1}}, n.Sliced(rows, 2, 0, pairs));
  };
  const Value cos = table(cosines);
  const Value sin = table(sines);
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
    const Value turned = n(Concat{3}, n(Mul{}, b, n.Like(b, -1)), a);
    y = n(Add{}, n(Mul{}, whole, n(Concat{3}, cos, cos)), n(Mul{}, turned, n(Concat{3}, sin, sin)));
  }
  y = n.Reshaped(y, {dims[0], dims[1], dims[2], rotated});
  return rotated < dims[3] ? n(Concat{3}, y, n.Sliced(x, 3, rotated, dims[3])) : y;
}

namespace {

// Returns an input with its heads apart. If it has rank 3, `attribute` gives their number.
Value HeadsOfInput(ImportedNode& n, size_t input, std::string_view attribute) {
  OARLOCK_ENFORCE(n.rank(input) == 3 || n.rank(input) == 4, "input ", input,
                  " must have rank 3 or 4");
  return n.rank(input) == 4 ? n.in(input) : SplitHeads(n, n.in(input), n.Get<int64_t>(attribute));
}

// Gives a result the rank of input 0.
Value LikeQueries(ImportedNode& n, Value y) { return n.rank() == 4 ? y : MergeHeads(n, y); }

std::optional<double> ScaleAttribute(const ImportedNode& n) {
  return n.HasAttribute("scale") ? std::optional(n.Get<double>("scale")) : std::nullopt;
}

// Returns the keys (input 1) or the values (input 2) appended to their past, and sets that as the
// node's output of the same index.
Value WithPast(ImportedNode& n, size_t input) {
  Value all = HeadsOfInput(n, input, "kv_num_heads");
  if (n.has(input + 3)) all = n(Concat{2}, n.in(input + 3), all);
  n.Set(input, all);
  return all;
}

// Returns what the mask, the key counts, causality and the window add to the scores.
AttentionBias BiasOfAttention(ImportedNode& n, Value scores) {
  const Dims dims = n.type(scores).dims;
  const int64_t keys = dims[3];
  AttentionBias bias(n, scores);
  if (n.has(3)) {
    const bool is_bool = n.dtype(3) == DType::kBool;
    Value mask = is_bool ? n.in(3) : n.As(n.type(scores).dtype, n.in(3));
    // From opset 24 on, a mask may be too short, and the keys past its end are masked.
    if (n.opset() >= 24 && n.rank(3) > 0 && n.dim(3, -1) < keys) {
      Pad pad{.pads = std::vector<int64_t>(2 * n.rank(3)), .value = is_bool ? 0 : kMasked};
      pad.pads.back() = keys - n.dim(3, -1);
      mask = n(pad, mask);
    }
    is_bool ? bias.KeepOnly(mask) : bias.Add(mask);
  }
  Value offset = n.Scalar(DType::kI64, n.has(4) ? static_cast<double>(n.dim(4, 2)) : 0);
  if (n.has(6)) {
    OARLOCK_ENFORCE(n.dims(6) == Dims{dims[0]}, "it needs a length for each of the batch");
    const Value lengths = n.Reshaped(n.in(6), {dims[0], 1, 1, 1});
    bias.KeepOnly(n(Less{}, n.Iota(keys), lengths));
    if (!n.has(4)) offset = n(Sub{}, lengths, n.Like(lengths, static_cast<double>(dims[2])));
  }
  const int64_t ahead = n.Get("is_causal", false) ? 0 : n.Get<int64_t>("right_window_size", -1);
  if (ahead >= 0) bias.LimitAhead(offset, ahead);
  if (const auto behind = n.Get<int64_t>("left_window_size", -1); behind >= 0)
    bias.LimitBehind(offset, behind);
  return bias;
}

Value ConvertAttention(ImportedNode& n) {
  OARLOCK_ENFORCE(n.has(4) == n.has(5), "it needs both the past keys and values, or neither");
  const int mode = n.Get("qk_matmul_output_mode", 0);
  OARLOCK_ENFORCE(mode >= 0 && mode <= 3, "'qk_matmul_output_mode' is ", mode);
  // Output 3 holds the scores after the step that `mode` selects: the product (0), the soft cap
  // (1), the bias (2) or the softmax (3).
  const auto is_output = [&](int step) { return n.wants(3) && mode == step; };
  const auto set_output = [&](Value scores) { n.Set(3, n.As(n.dtype(), scores)); };

  const DType dtype = n.WorkingDType();
  const Value q = n.As(dtype, HeadsOfInput(n, 0, "q_num_heads"));
  const Value k = n.As(dtype, WithPast(n, 1));
  const Value v = RepeatHeads(n, n.As(dtype, WithPast(n, 2)), n.type(q).dims[1]);
  Value scores = AttentionScores(n, q, k, ScaleAttribute(n));
  if (is_output(0)) set_output(scores);
  scores = SoftCapped(n, scores);
  if (is_output(1)) set_output(scores);
  const AttentionBias bias = BiasOfAttention(n, scores);
  if (is_output(2)) set_output(bias.AddedTo(scores));

  // A query whose keys are all masked must give zeros. Its bias is set to 0, so that softmax makes
  // no NaN, and its result is zeroed afterwards.
  std::optional<Value> all_masked;
  AttentionBias safe_bias(n, scores);
  if (bias.value() && (n.has(3) || n.has(6) || n.Get<int64_t>("left_window_size", -1) >= 0)) {
    const Dims axes = n.type(*bias.value()).dims.empty() ? Dims{} : Dims{-1};
    all_masked = n(Equal{}, n(ReduceMax{axes, true}, *bias.value()), n.Like(q, kMasked));
  }
  if (bias.value()) safe_bias.Add(ZeroMasked(n, all_masked, *bias.value()));
  scores = safe_bias.AddedTo(scores);
  const bool in_f64 = n.Get<int64_t>("softmax_precision") == OnnxTypeOf(DType::kF64);
  const Value weights = n.As(dtype, n(Softmax{-1}, in_f64 ? n.As(DType::kF64, scores) : scores));
  if (is_output(3)) set_output(ZeroMasked(n, all_masked, weights));
  return n.As(n.dtype(), LikeQueries(n, ZeroMasked(n, all_masked, n(Matmul{}, weights, v))));
}

// Subgraphs may change the scores and the probabilities, in the dtype of `softmax_precision`.
Value ConvertFlexAttention(ImportedNode& n) {
  const DType dtype = n.WorkingDType();
  const auto modified = [&](const std::string& attribute, Value x) {
    if (!n.def().graphs.contains(attribute)) return x;
    const Value y =
        InlineSubgraph(n, attribute, {n.As(DTypeAttribute(n, "softmax_precision", dtype), x)})[0];
    OARLOCK_ENFORCE(n.type(y).dims == n.type(x).dims, Quoted(attribute), " must keep the shape");
    return n.As(dtype, y);
  };
  const Value scores =
      AttentionScores(n, n.As(dtype, n.in(0)), n.As(dtype, n.in(1)), ScaleAttribute(n));
  const Value weights = modified("prob_mod", n(Softmax{-1}, modified("score_mod", scores)));
  return n.As(n.dtype(), n(Matmul{}, weights, RepeatHeads(n, n.As(dtype, n.in(2)), n.dim(0, 1))));
}

// Inputs 1 and 2 hold the cosines and sines, and the optional input 3 the positions at which to
// look them up.
Value ConvertRotaryEmbedding(ImportedNode& n) {
  const Value x = HeadsOfInput(n, 0, "num_heads");
  const auto given = n.Get<int64_t>("rotary_embedding_dim");
  const auto table = [&](size_t input) {
    return n.has(3) ? n(Gather{}, n.in(input), n.in(3)) : n.in(input);
  };
  const Value cosines = table(1);
  return LikeQueries(n, RotatePairs(n, x, cosines, table(2), given == 0 ? n.type(x).dims[3] : given,
                                    n.Get("interleaved", false)));
}

}  // namespace

Converters AttentionConverters() {
  return {{"Attention", ConvertAttention},
          {"RotaryEmbedding", InF32<ConvertRotaryEmbedding>},
          {"ai.onnx.preview.FlexAttention", ConvertFlexAttention}};
}

}  // namespace oarlock::internal
