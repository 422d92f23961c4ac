// Converts the normalisations. Those without a kernel of their own become reductions and
// elementwise ops that never reshape x, so that it keeps its layout.

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/onnx/reader/types.h"
#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

// Widens a 16-bit float to f32, in which its statistics are computed.
Value Wide(ImportedNode& n, Value x) { return Widened(n.builder(), x); }

// Returns 1 / sqrt(variance + epsilon), spelt as the rms_norm pattern knows it.
Value InverseDeviation(ImportedNode& n, Value variance) {
  return n(Div{}, n.Like(variance, 1),
           n(Sqrt{}, n(Add{}, variance, n.Like(variance, n.Get("epsilon", 1e-5)))));
}

struct Moments {
  Value mean;
  Value centred;
  Value variance;
};

// Returns the mean of x, x minus that mean, and the variance, where `mean_of` averages over the
// right elements. Far from 0, the first mean's rounding error is large compared with the deviation,
// so the mean of the residual corrects it.
Moments MomentsOf(ImportedNode& n, Value x, FunctionRef<Value(Value)> mean_of) {
  const Value rough = mean_of(x);
  const Value residual = n(Sub{}, x, rough);
  const Value error = mean_of(residual);
  const Value centred = n(Sub{}, residual, error);
  return {n(Add{}, rough, error), centred, mean_of(n(Mul{}, centred, centred))};
}

// Returns the working dtype, or f64 if `stash_type` asks for that. A narrower one would gain
// nothing.
DType StashDType(const ImportedNode& n) {
  return n.Get<int64_t>("stash_type") == OnnxTypeOf(DType::kF64) ? DType::kF64 : n.WorkingDType();
}

// Returns the op that averages over the axes from the node's `axis` on.
ReduceMean MeanFromAxis(const ImportedNode& n) {
  return {Dims::Iota(n.rank()).Slice(n.Axis(-1), n.rank()), true};
}

Value ConvertBatchNorm(ImportedNode& n) {
  std::vector<Value> in(5);
  for (size_t i = 0; i < in.size(); ++i) in[i] = n.As(n.WorkingDType(), n.in(i));
  // A vector counts as a batch with one channel.
  if (n.rank() == 1) in[0] = n(Unsqueeze{{1}}, in[0]);
  // Without `spatial`, which old opsets have, each place in an image is a channel of its own.
  if (!n.Get("spatial", true)) {
    in[0] = n(Flatten{1}, in[0]);
    for (size_t i = 1; i < in.size(); ++i) in[i] = n(Reshape{{-1}}, in[i]);
  }
  const auto result = [&](Value y) { return n.As(n.dtype(), n.Reshaped(y, n.dims())); };
  const double epsilon = n.Get("epsilon", 1e-5);
  if (!n.Get("training_mode", false)) return result(n(BatchNorm{epsilon}, in));
  const std::vector<Value> out =
      n.builder().AddMany(BatchNormTraining{epsilon}, {in[0], in[1], in[2]});
  // Outputs 1 and 2 are the updated running mean and variance.
  const double momentum = n.Get("momentum", 0.9);
  for (const size_t i : {1, 2}) {
    n.Set(i, n.As(n.dtype(i + 2),
                  n(Add{}, Times(n, in[i + 2], momentum), Times(n, out[i], 1 - momentum))));
  }
  return result(out[0]);
}

// The result has the scale's dtype, which ONNX Runtime's optimiser lets differ from that of x.
Value ConvertLayerNorm(ImportedNode& n) {
  const int axis = n.Axis(-1);
  const Dims row = n.dims().Slice(axis, n.rank());
  std::vector<Value> in = n.given();
  for (Value& value : in) value = n.As(StashDType(n), value);
  if (n.wants(1) || n.wants(2)) {
    const DType stash = DTypeOfOnnx(n.Get("stash_type", 1));
    const Moments moments = MomentsOf(n, in[0], [&](Value v) { return n(MeanFromAxis(n), v); });
    n.Set(1, n.As(stash, moments.mean));
    n.Set(2, n.As(stash, InverseDeviation(n, moments.variance)));
  }
  // LayerNorm does not broadcast its scale and bias, so those of any other shape are applied
  // separately.
  const LayerNorm op{axis, n.Get("epsilon", 1e-5)};
  if (n.dims(1) == row && (!n.has(2) || n.dims(2) == row)) return n.As(n.dtype(1), n(op, in));
  const Value y = n(Mul{}, n(op, in[0]), in[1]);
  return n.As(n.dtype(1), n.has(2) ? n(Add{}, y, in[2]) : y);
}

Value ConvertRmsNorm(ImportedNode& n) {
  const Value x = n.As(StashDType(n), n.in(0));
  if (n.Axis(-1) == n.rank() - 1 && n.dims(1) == Dims{n.dim(0, -1)} && !n.wants(1) &&
      !n.builder().differentiated())
    return n.As(n.dtype(1), n(RmsNorm{n.Get("epsilon", 1e-5)}, x, n.As(StashDType(n), n.in(1))));
  // Only ONNX Runtime's op has a second output.
  const Value gain = InverseDeviation(n, n(MeanFromAxis(n), n(Mul{}, x, x)));
  n.Set(1, gain);
  const Value normalized = n(Mul{}, x, gain);
  return n.As(n.dtype(1), n(Mul{}, normalized, n.As(StashDType(n), n.in(1))));
}

// This runs in f64, because the op's epsilon of 1e-9 is too small to hide the rounding errors of
// f32.
Value ConvertMeanVarianceNorm(ImportedNode& n) {
  const ReduceMean reduce{n.Get("axes", Dims{0, 2, 3}), true};
  const Moments moments =
      MomentsOf(n, n.As(DType::kF64, n.in(0)), [&](Value v) { return n(reduce, v); });
  return n.As(n.dtype(), n(Div{}, moments.centred,
                           n(Scale{.bias = n.Get("epsilon", 1e-9)}, n(Sqrt{}, moments.variance))));
}

// Converts GroupNormalization, and InstanceNormalization, which has a group for each channel.
Value NormalizeGroups(ImportedNode& n, int64_t groups) {
  if (NumElements(n.dims()) == 0) return n.in(0);
  const int64_t channels = n.dim(0, 1);
  OARLOCK_ENFORCE(groups > 0 && channels % groups == 0, groups, " groups do not divide ", channels,
                  " channels");
  // Before opset 21, the scale and the bias have a value for each group.
  const auto per_channel = [&](Value v) {
    v = n.As(n.WorkingDType(), v);
    if (NumElements(n.type(v).dims) != channels)
      v = n(Expand{{groups, channels / groups}}, n(Reshape{{groups, -1}}, v));
    return n.Reshaped(v, {channels});
  };
  return n.As(n.dtype(),
              n(GroupNorm{groups, n.Get("epsilon", 1e-5)}, n.As(n.WorkingDType(), n.in(0)),
                per_channel(n.in(1)), per_channel(n.in(2))));
}

Value ConvertLpNorm(ImportedNode& n) {
  const int p = n.Get("p", 2);
  OARLOCK_ENFORCE(p == 1 || p == 2, "'p' must be 1 or 2");
  const Value wide = Wide(n, n.in(0));
  const Value x = n(Div{}, wide, SafeDivisor(n, n(ReduceMax{{n.Axis(-1)}, true}, n(Abs{}, wide))));
  const ReduceSum sum{{n.Axis(-1)}, true};
  const Value norm = p == 1 ? n(sum, n(Abs{}, x)) : n(Sqrt{}, n(sum, n(Mul{}, x, x)));
  return n.As(n.dtype(),
              n(Div{}, x, n(Where{}, n(Equal{}, norm, n.Like(x, 0)), n.Like(x, 1), norm)));
}

}  // namespace

Converters NormConverters() {
  return {
      {"BatchNormalization", ConvertBatchNorm},
      {"GroupNormalization",
       [](ImportedNode& n) { return NormalizeGroups(n, n.Get<int64_t>("num_groups")); }},
      {"InstanceNormalization", [](ImportedNode& n) { return NormalizeGroups(n, n.dim(0, 1)); }},
      {"LRN", [](ImportedNode& n) { return n(WithAttributes(n, Lrn{}), n.in(0)); }},
      {"LayerNormalization", ConvertLayerNorm},
      {"LpNormalization", ConvertLpNorm},
      {"MeanVarianceNormalization", ConvertMeanVarianceNorm},
      {"RMSNormalization", ConvertRmsNorm},
      {"SimplifiedLayerNormalization", ConvertRmsNorm},
  };
}

}  // namespace oarlock::internal
