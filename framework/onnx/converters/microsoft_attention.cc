// Converts the attention ops of the domain com.microsoft, as ONNX Runtime's CPU kernels compute
// them. No schema has checked these nodes.

#include <algorithm>
#include <array>

#include "oarlock/framework/onnx/converters/attention.h"
#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/converters/quantized.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// In these ops, a scale of 0 stands for the default.
std::optional<double> NonzeroScale(const ImportedNode& n) {
  const double scale = n.Get("scale", 0.0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Value Count(ImportedNode& n, int64_t count) {
  return n.Scalar(DType::kI64, static_cast<double>(count));
}

// Returns which keys a padding mask keeps, so that it broadcasts to the scores. The mask has a
// number for each key, or for each query and key. Or else it has the end of each sample's keys, and
// perhaps then their starts.
Value KeptKeys(ImportedNode& n, Value mask, const Dims& scores) {
  const Dims dims = n.type(mask).dims;
  const int64_t batch = scores[0];
  if (dims.size() == 2 || dims.size() == 3) {
    const Value kept = n(Greater{}, mask, n.Like(mask, 0));
    return n(Unsqueeze{dims.size() == 2 ? Dims{1, 2} : Dims{1}}, kept);
  }
  if (dims != Dims{batch} && dims != Dims{2 * batch})
    Fail(ErrorCode::kUnsupported, "a mask of shape ", dims);
  const auto bound = [&](int64_t part) {
    return n.Reshaped(n.As(DType::kI64, n.Sliced(mask, 0, part * batch, (part + 1) * batch)),
                      {batch, 1, 1, 1});
  };
  const Value kept = n(Less{}, n.Iota(scores[3]), bound(0));
  return dims[0] == batch ? kept
                          : n(BitwiseAnd{}, kept, n(GreaterEqual{}, n.Iota(scores[3]), bound(1)));
}

struct PaddedAttention {
  Value queries;
  Value keys;
  Value values;
  std::optional<Value> mask;
  std::optional<Value> bias;
  int64_t past = 0;  // So many of the keys come before the first query.
};

// Padding lowers a score by a finite amount, so a sample that is all padding attends to all of it.
Value Attend(ImportedNode& n, const PaddedAttention& in) {
  const Value scores = AttentionScores(n, in.queries, in.keys, NonzeroScale(n));
  const Dims dims = n.type(scores).dims;
  AttentionBias bias(n, scores);
  if (in.mask)
    bias.Add(n(Where{}, KeptKeys(n, *in.mask, dims), n.Like(scores, 0),
               n.Like(scores, n.Get("mask_filter_value", -10000.0))));
  if (in.bias) bias.Add(*in.bias);
  if (n.Get("unidirectional", false) && dims[2] > 1) bias.LimitAhead(Count(n, in.past), 0);
  return MergeHeads(
      n, n(Matmul{}, n(Softmax{-1}, bias.AddedTo(scores)), RepeatHeads(n, in.values, dims[1])));
}

// Cuts the last axis into the queries, the keys and the values.
std::array<Value, 3> SplitProjections(ImportedNode& n, Value all, const Dims& widths) {
  const Dims dims = n.type(all).dims;
  OARLOCK_ENFORCE(
      widths.size() == 3 &&
          std::ranges::all_of(widths, [](int64_t w) { return w > 0 && w < kMaxElements; }) &&
          !dims.empty() && widths[0] + widths[1] + widths[2] == dims.back(),
      "shape ", dims, " cannot be cut into queries, keys and values of ", widths);
  return {n.Sliced(all, -1, 0, widths[0]), n.Sliced(all, -1, widths[0], widths[0] + widths[1]),
          n.Sliced(all, -1, widths[0] + widths[1], dims.back())};
}

// The past and the present hold the keys and then the values, along a first axis of 2.
Value AttendToProjections(ImportedNode& n, Value projections, size_t mask, size_t past,
                          std::optional<Value> bias) {
  const Dims widths = n.Get("qkv_hidden_sizes", Dims::Filled(3, n.dim(1, 1) / 3));
  std::array<Value, 3> parts = SplitProjections(n, projections, widths);
  for (Value& part : parts) part = SplitHeads(n, part, n.Get<int64_t>("num_heads"));
  for (int64_t i = 0; n.has(past) && i < 2; ++i)
    parts[i + 1] = n(Concat{2}, n(Squeeze{{0}}, n.Sliced(n.in(past), 0, i, i + 1)), parts[i + 1]);
  if (n.wants(1)) n.Set(1, n(Stack{}, parts[1], parts[2]));
  return Attend(
      n, {parts[0], parts[1], parts[2], IfGiven(n, mask), bias, n.has(past) ? n.dim(past, 3) : 0});
}

Value ConvertProjectingAttention(ImportedNode& n) {
  return AttendToProjections(n, PlusOptional(n, n(Matmul{}, n.in(0), n.in(1)), 2), 3, 4,
                             IfGiven(n, 5));
}

Value ConvertQuantizedAttention(ImportedNode& n) {
  const Value sums = IntegerMatmul(n, n.in(0), n.in(1), IfGiven(n, 6), IfGiven(n, 7));
  return AttendToProjections(n, ScaledSums(n, sums, n.in(3), n.in(4), 2), 5, 8, std::nullopt);
}

// The inputs are: 0 to 2 the queries, keys and values, 3 their biases, 4 the padding mask, 5 a bias
// of the scores, and 6 and 7 the past.
Value ConvertMultiHeadAttention(ImportedNode& n) {
  const auto heads = n.Get<int64_t>("num_heads");
  // An input of rank 5 is [batch, steps, heads, part, size], and has the parts that follow it too.
  std::vector<Value> parts;
  for (size_t input = 0; parts.size() < 3; ++input) {
    if (n.rank(input) != 5) {
      parts.push_back(n.in(input));
      continue;
    }
    const Dims& dims = n.dims(input);
    OARLOCK_ENFORCE(dims[3] == 3 - std::ssize(parts), "input ", input, " must pack ",
                    3 - parts.size(), " parts");
    for (int64_t i = 0; parts.size() < 3; ++i)
      parts.push_back(
          n.Reshaped(n.Sliced(n.in(input), 3, i, i + 1), {dims[0], dims[1], dims[2] * dims[4]}));
  }
  int64_t start = 0;
  for (size_t i = 0; i < 3; ++i) {
    // Keys and values of rank 4 were projected by an earlier call, and have their bias already.
    if (i > 0 && n.type(parts[i]).rank() == 4) continue;
    OARLOCK_ENFORCE(n.type(parts[i]).rank() == 3, "input ", i, " must have rank 3");
    const int64_t end = start + n.type(parts[i]).dims[2];
    if (n.has(3)) parts[i] = n(Add{}, parts[i], n.Sliced(n.in(3), 0, start, end));
    parts[i] = SplitHeads(n, parts[i], heads);
    start = end;
  }
  for (const size_t i : {1, 2}) {
    if (n.has(i + 5)) parts[i] = n(Concat{2}, n.in(i + 5), parts[i]);
    n.Set(i, parts[i]);
  }
  return Attend(
      n, {parts[0], parts[1], parts[2], IfGiven(n, 4), IfGiven(n, 5), n.has(6) ? n.dim(6, 2) : 0});
}

// Returns the positions [batch, steps] that count up from a start for each sample, or for all.
Value PositionsFrom(ImportedNode& n, Value starts, int64_t steps) {
  return n(Add{}, n(Reshape{{-1, 1}}, n.As(DType::kI64, starts)), n.Iota(steps));
}

// The inputs are x, the positions or the first of them, and the tables of cosines and sines.
Value ConvertMicrosoftRotary(ImportedNode& n) {
  const int64_t rotated = n.Get<int64_t>("rotary_embedding_dim") > 0
                              ? n.Get<int64_t>("rotary_embedding_dim")
                              : 2 * n.dim(2, 1);
  OARLOCK_ENFORCE(rotated > 0, "the tables are empty");
  const int64_t heads =
      n.Get<int64_t>("num_heads") > 0 ? n.Get<int64_t>("num_heads") : n.dim(0, -1) / rotated;
  const Value x = n.rank() == 4 ? n.in(0) : SplitHeads(n, n.in(0), heads);
  const bool gives_start = n.rank(1) < 2 && NumElements(n.dims(1)) == 1;
  const Value positions = gives_start ? PositionsFrom(n, n.in(1), n.type(x).dims[2]) : n.in(1);
  const Value cosines = n(Gather{}, n.in(2), positions);
  const Value y = RotatePairs(n, x, cosines, n(Gather{}, n.in(3), positions), rotated,
                              n.Get("interleaved", false));
  return n.rank() == 4 ? y : MergeHeads(n, y);
}

// A sample's cache holds its own past, which may be shorter than the longest, and then the new
// steps.
class GroupQueryAttention {
 public:
  enum Input : uint8_t {
    kQueries,
    kKeys,
    kValues,
    kPastKeys,
    kPastValues,
    kLastPositions,
    kTotalLength,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSinks
  };

  explicit GroupQueryAttention(ImportedNode& n) : n_(n), steps_(n.dim(kQueries, 1)) {
    OARLOCK_ENFORCE(n.has(kPastKeys) == n.has(kPastValues),
                    "it needs both the past keys and values, or neither");
    std::vector<int64_t> pasts = n.LongList(kLastPositions);
    const int64_t total = n.Int(kTotalLength);
    OARLOCK_ENFORCE(std::ssize(pasts) == n.dim(kQueries, 0),
                    "it needs a length for each of the batch");
    held_ = n.has(kPastKeys) ? n.dim(kPastKeys, 2) : 0;
    length_ = std::max(total, held_);
    // The first prompt has no past, and a sample that is shorter than it is padded at the end.
    const bool is_first_prompt = total == steps_;
    for (int64_t& past : pasts) {
      OARLOCK_ENFORCE(past >= 0 && past < length_, "seqlens_k is ", past, ", but the cache has ",
                      length_, " places");
      past = is_first_prompt ? 0 : past + 1 - steps_;
      OARLOCK_ENFORCE(past >= 0 && past <= held_, "seqlens_k needs a past of ", past,
                      ", but the cache holds ", held_);
    }
    appends_ = length_ == held_ + steps_ && std::ranges::count(pasts, held_) == std::ssize(pasts);
    if (appends_) pasts = {held_};
    pasts_ = n.builder().Constant(Tensor::FromVector({std::ssize(pasts), 1, 1, 1}, pasts));
  }

  Value Convert() {
    auto [queries, keys, values] = Projections();
    if (n_.Get("do_rotary", false)) Rotate({&queries, &keys});
    n_.Set(1, keys = Cached(kPastKeys, keys));
    n_.Set(2, values = Cached(kPastValues, values));
    Value scores = SoftCapped(n_, AttentionScores(n_, queries, keys, NonzeroScale(n_)));
    scores = BiasOf(scores).AddedTo(scores);
    return MergeHeads(
        n_, n_(Matmul{}, Weights(scores), RepeatHeads(n_, values, n_.type(queries).dims[1])));
  }

 private:
  std::array<Value, 3> Projections() {
    const auto shared = n_.Get<int64_t>("kv_num_heads");
    const Dims heads = {n_.Get<int64_t>("num_heads"), shared, shared};
    OARLOCK_ENFORCE(NumElements(heads) > 0, "the numbers of heads must be positive");
    const int64_t size = n_.dim(kQueries, 2) / (heads[0] + 2 * shared);
    std::array<Value, 3> parts =
        n_.has(kKeys) ? std::array{n_.in(kQueries), n_.in(kKeys), n_.in(kValues)}
                      : SplitProjections(n_, n_.in(kQueries),
                                         {heads[0] * size, shared * size, shared * size});
    for (int i = 0; i < 3; ++i) {
      parts[i] = SplitHeads(n_, parts[i], heads[i]);
      if (n_.type(parts[i]).dims[2] != steps_)
        Fail(ErrorCode::kUnsupported, "keys of another length than the queries");
    }
    return parts;
  }

  void Rotate(std::initializer_list<Value*> operands) {
    const Value positions =
        n_.has(kPositions) ? n_.in(kPositions) : PositionsFrom(n_, pasts_, steps_);
    const Value cosines = n_(Gather{}, n_.in(kCosines), positions);
    const Value sines = n_(Gather{}, n_.in(kSines), positions);
    for (Value* x : operands)
      *x = RotatePairs(n_, *x, cosines, sines, 2 * n_.dim(kCosines, 1),
                       n_.Get("rotary_interleaved", false));
  }

  Value Cached(size_t past, Value added) {
    const Value all = n_.has(past) ? n_(Concat{2}, n_.in(past), added) : added;
    if (appends_) return all;
    // Each place in the cache takes a step of the past, a new one, or the zeros after those.
    const Value places = n_.Iota(length_, 1);
    const Value new_step = n_(Min{}, n_(Sub{}, places, pasts_), Count(n_, steps_));
    const Value sources =
        n_(Where{}, n_(Less{}, places, pasts_), places, n_(Add{}, new_step, Count(n_, held_)));
    const Dims dims = n_.type(all).dims;
    return n_(GatherNd{2}, WithLength(n_, all, 2, held_ + steps_ + 1),
              n_(Expand{{dims[0], dims[1], length_, 1}}, sources));
  }

  AttentionBias BiasOf(Value scores) {
    AttentionBias bias(n_, scores);
    if (n_.has(kBias)) bias.Add(WithLength(n_, n_.in(kBias), -1, length_));
    if (!n_.Get("causal", true)) {
      const Value last = n_(Reshape{{-1, 1, 1, 1}}, n_.As(DType::kI64, n_.in(kLastPositions)));
      bias.KeepOnly(n_(LessEqual{}, n_.Iota(length_), last));
    } else if (steps_ > 1 || !appends_) {
      bias.LimitAhead(pasts_, 0);
    }
    // The window counts the query's own key.
    if (const auto window = n_.Get<int64_t>("local_window_size", -1); window > 0)
      bias.LimitBehind(pasts_, window - 1);
    return bias;
  }

  // A sink is one more score in each head's softmax, which has no value to go with it.
  Value Weights(Value scores) {
    if (!n_.has(kSinks) && n_.Get<int64_t>("smooth_softmax") != 1) return n_(Softmax{-1}, scores);
    const Value sinks =
        n_.has(kSinks) ? n_(Reshape{{-1, 1, 1}}, n_.in(kSinks)) : n_.Like(scores, 0);
    const Value column = n_(Expand{Concatenate(n_.type(scores).dims.Slice(0, 3), {1})}, sinks);
    return n_.Sliced(n_(Softmax{-1}, n_(Concat{3}, scores, column)), 3, 0, length_);
  }

  ImportedNode& n_;
  int64_t steps_;
  int64_t held_;    // The past cache has so many places,
  int64_t length_;  // and the present one so many.
  bool
      appends_;  // It is set if every sample fills the past cache, so that the new steps follow it.
  Value pasts_;  // This has the length of each sample's past, as [batch, 1, 1, 1].
};

Value ConvertGroupQueryAttention(ImportedNode& n) { return GroupQueryAttention(n).Convert(); }

// What the converter of an op reads. ONNX Runtime adds to these ops in most releases, without a new
// version of their domain, so anything else is refused unless it is switched off.
struct KnownForm {
  std::string_view op_type;
  size_t inputs;
  size_t outputs;
  std::string_view attributes;
};

constexpr auto kKnownForms = std::to_array<KnownForm>({
    {"com.microsoft.Attention", 6, 2,
     "mask_filter_value num_heads qkv_hidden_sizes scale unidirectional"},
    {"com.microsoft.GroupQueryAttention", 12, 3,
     "causal do_rotary k_norm_epsilon kv_num_heads local_window_size num_heads q_norm_epsilon "
     "qk_norm_epsilon rotary_interleaved scale smooth_softmax softcap"},
    {"com.microsoft.MultiHeadAttention", 8, 3, "mask_filter_value num_heads scale unidirectional"},
    {"com.microsoft.QAttention", 9, 2, "mask_filter_value num_heads scale unidirectional"},
    {"com.microsoft.RotaryEmbedding", 4, 1, "interleaved num_heads rotary_embedding_dim scale"},
});

}  // namespace

std::string UnsupportedAttentionFeature(const NodeDef& node) {
  const auto* form = std::ranges::find(kKnownForms, node.op_type, &KnownForm::op_type);
  if (form == kKnownForms.end()) return "";
  for (size_t i = form->inputs; i < node.inputs.size(); ++i) {
    if (!node.inputs[i].empty()) return StrCat("input ", i);
  }
  for (size_t i = form->outputs; i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty()) return StrCat("output ", i);
  }
  const std::vector<std::string> known = SplitText(form->attributes, ' ');
  for (const auto& [name, value] : node.attributes) {
    if (std::ranges::count(known, name) == 0 && value != Attribute(0) && value != Attribute("NONE"))
      return "the attribute " + Quoted(name);
  }
  return "";
}

Converters MicrosoftAttentionConverters() {
  return {
      {"com.microsoft.Attention", InF32<ConvertProjectingAttention>},
      {"com.microsoft.GroupQueryAttention", InF32<ConvertGroupQueryAttention>},
      {"com.microsoft.MultiHeadAttention", InF32<ConvertMultiHeadAttention>},
      {"com.microsoft.QAttention", ConvertQuantizedAttention},
      {"com.microsoft.RotaryEmbedding", InF32<ConvertMicrosoftRotary>},
  };
}

}  // namespace oarlock::internal
