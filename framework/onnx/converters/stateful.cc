// Converts the ops of decoders that take a state or a cache, and give the next.

#include <cmath>

#include "oarlock/framework/onnx/converters/attention.h"
#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/nn/linear_attention.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// The inputs are x [batch, channels, steps], the weights, the bias and the samples before x.
Value ConvertCausalConv(ImportedNode& n) {
  OARLOCK_ENFORCE(n.rank(0) == 3 && n.rank(1) == 3 && n.dim(1, 2) > 0,
                  "x and the weights must have rank 3, and a tap");
  const Dims x = n.dims();
  const auto dilation = n.Get<int64_t>("dilation", 1);
  OARLOCK_ENFORCE(dilation > 0, "the dilation must be positive");
  const Dims past = {x[0], x[1], NumElements({n.dim(1, 2) - 1, dilation})};
  OARLOCK_ENFORCE(!n.has(3) || n.dims(3) == past, "the state must have shape ", past);
  const Value all = n(Concat{2}, n.has(3) ? n.in(3) : n.Full(n.dtype(), past, 0), n.in(0));
  n.Set(1, n.Sliced(all, 2, x[2], x[2] + past[2]));
  if (x.Contains(0)) return n.in(0);
  std::vector<Value> operands = {all, n.in(1)};
  if (n.has(2)) operands.push_back(n.in(2));
  const Value y = n(Conv{.dilations = {past[2] == 0 ? 1 : dilation}, .groups = x[1]}, operands);
  return n.Choice("activation", {"none", "silu", "swish"}) == "none" ? y : n(Swish{}, y);
}

// The inputs are the queries, the keys, the values, the state, the logarithm of the decay, and
// beta.
Value ConvertLinearAttention(ImportedNode& n) {
  const std::string rule = n.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const LinearAttention op{rule.ends_with("delta"), n.wants(2)};
  OARLOCK_ENFORCE(n.has(4) == rule.starts_with("gated") && n.has(5) == op.delta_rule,
                  "the decay and beta do not fit the rule ", Quoted(rule));
  const DType dtype = n.WorkingDType();
  const auto query_heads = n.Get<int64_t>("q_num_heads");
  const auto key_heads = n.Get<int64_t>("kv_num_heads");
  const auto value_heads = n.Get<int64_t>("v_num_heads");
  const int64_t heads = value_heads != 0 ? value_heads : key_heads;
  // Gives [batch, steps, heads, size], with the heads repeated until there are `wanted`.
  const auto by_head = [&](size_t input, int64_t given, int64_t wanted) {
    return n(Transpose{{0, 2, 1, 3}},
             RepeatHeads(n, SplitHeads(n, n.As(dtype, n.in(input)), given), wanted));
  };
  const Value v = by_head(2, heads, heads);
  const Value k = by_head(1, key_heads, heads);
  const Value q = by_head(0, query_heads, value_heads != 0 ? heads : query_heads);
  const Dims keys = n.type(k).dims;
  const Dims each_head = keys.Slice(0, 3);
  const Value state = n.has(3) ? n.As(dtype, n.in(3))
                               : n.Full(dtype, {keys[0], heads, keys[3], n.type(v).dims[3]}, 0);
  const Value decay =
      n.has(4) ? n(Expand{keys}, n(Exp{}, by_head(4, heads, heads))) : n.Full(dtype, keys, 1);
  const Value beta =
      n.has(5) ? n(Expand{each_head}, n.As(dtype, n.in(5))) : n.Full(dtype, each_head, 1);
  const std::vector<Value> out = n.builder().AddMany(op, {q, k, v, state, decay, beta});
  for (const size_t i : {1, 2}) n.Set(i, n.As(n.dtype(n.has(3) ? 3 : 0), out[i]));
  const double scale = n.Get("scale", 0.0);
  const Value y =
      Times(n, out[0], scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(keys[3])));
  const Dims dims = n.type(y).dims;
  return n.As(n.dtype(), n.Reshaped(y, {dims[0], dims[1], NumElements(dims.Slice(2, 4))}));
}

// Writes input 1 into the cache, from each sample's position in input 2 on.
Value ConvertTensorScatter(ImportedNode& n) {
  const int axis = n.Axis(-2);
  Dims update = n.dims();
  OARLOCK_ENFORCE(axis > 0 && n.rank(1) == n.rank(),
                  "the update must have the rank of the cache, and the axis must not be the batch");
  update[axis] = n.dims(1)[axis];
  OARLOCK_ENFORCE(n.dims(1) == update, "the update must have shape ", update);
  if (update.Contains(0)) return n.in(0);
  Value places = n.Iota(update[axis], n.rank() - 1 - axis);
  if (n.has(2))
    places = n(Add{}, places,
               n.Reshaped(n.in(2), Concatenate({update[0]}, Dims::Filled(n.rank() - 1, 1))));
  if (n.Choice("mode", {"linear", "circular"}) == "circular")
    places = n(Mod{}, places, n.Like(places, static_cast<double>(n.dims()[axis])));
  return n(ScatterElements{axis}, n.in(0), n(Expand{update}, places), n.in(1));
}

}  // namespace

Converters StatefulConverters() {
  return {
      {"CausalConvWithState", InF32<ConvertCausalConv>},
      {"LinearAttention", ConvertLinearAttention},
      {"TensorScatter", ConvertTensorScatter},
  };
}

}  // namespace oarlock::internal
