// Converts convolutions, the norms, softmax and matrix products.

#include <algorithm>
#include <cmath>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/paddle/converters/converters.h"
#include "oarlock/framework/paddle/converters/window.h"

namespace oarlock::internal::paddle {
namespace {

Value ConvertConv(ImportedNode& n) { return n(Windowed<Conv>(n), n.given()); }

// A size for the result adds to its end, and leaves the pads as they are.
Value ConvertConvTranspose(ImportedNode& n) {
  auto op = Windowed<ConvTranspose>(n);
  const Dims sizes = n.List("", 2);
  if (sizes.empty()) {
    op.output_padding = n.Get<Dims>("output_padding");
  } else {
    const Dims least = WindowOf(op, n.dims(), n.dims(1)).output;
    OARLOCK_ENFORCE(sizes.size() == least.size(), "output_size needs ", least.size(), " values");
    for (int i = 0; i < sizes.size(); ++i)
      op.output_padding.push_back(std::max<int64_t>(sizes[i], 0) - least[i]);
  }
  return n(op, n.in(0), n.in(1));
}

// Returns x, and the scale and the bias from input `first` on. Missing ones are ones and zeros.
std::vector<Value> WithScaleAndBias(ImportedNode& n, size_t first, int64_t length) {
  const auto vector = [&](size_t input, double missing) {
    return n.has(input) ? n.As(n.dtype(), n.in(input)) : n.Full(n.dtype(), {length}, missing);
  };
  return {n.in(0), vector(first, 1), vector(first + 1, 0)};
}

Value ConvertBatchNorm(ImportedNode& n) {
  std::vector<Value> inputs = WithScaleAndBias(n, 3, n.dim(0, 1));
  const double epsilon = n.Get("epsilon", 1e-5);
  if (n.Get("trainable_statistics", false) && !n.Get("use_global_stats", false))
    return n(BatchNormTraining{epsilon}, inputs);
  for (const size_t i : {1, 2}) inputs.push_back(n.As(n.dtype(), n.in(i)));
  return n(BatchNorm{epsilon}, inputs);
}

Value ConvertGroupNorm(ImportedNode& n) {
  const int64_t channels = n.dim(0, 1);
  return n(GroupNorm{n.Get("groups", channels), n.Get("epsilon", 1e-5)},
           WithScaleAndBias(n, 1, channels));
}

Value ConvertLayerNorm(ImportedNode& n) {
  const int axis = NormalizeAxis(n.Get("begin_norm_axis", 1), n.rank());
  return n(LayerNorm{axis, n.Get("epsilon", 1e-5)},
           WithScaleAndBias(n, 1, NumElements(n.dims().Slice(axis, n.rank()))));
}

Value ConvertMatmul(ImportedNode& n) {
  const Matmul op{n.Get("transpose_x", false) && n.rank(0) > 1,
                  n.Get("transpose_y", false) && n.rank(1) > 1};
  return Times(n, n(op, n.in(0), n.in(1)), n.Get("alpha", 1.0));
}

// Paddle 1's product first flattens each operand to a matrix.
Value ConvertFlatProduct(ImportedNode& n) {
  const int rows = NormalizeAxis(n.Get("x_num_col_dims", 1), n.rank(0));
  const int depth = NormalizeAxis(n.Get("y_num_col_dims", 1), n.rank(1));
  return n.Reshaped(n(Matmul{}, n(Flatten{rows}, n.in(0)), n(Flatten{depth}, n.in(1))),
                    Concatenate(n.dims(0).Slice(0, rows), n.dims(1).Slice(depth, n.rank(1))));
}

Value ConvertAddmm(ImportedNode& n) {
  return n(Add{}, Times(n, n.in(0), n.Get("beta", 1.0)),
           Times(n, n(Matmul{}, n.in(1), n.in(2)), n.Get("alpha", 1.0)));
}

Value ConvertBilinear(ImportedNode& n) {
  return PlusOptional(
      n, ConvertAs(n, "Einsum", {n.in(0), n.in(2), n.in(1)}, {{"equation", "bi,oij,bj->bo"}}), 3);
}

Value ConvertDot(ImportedNode& n) { return n(ReduceSum{{-1}, false}, n(Mul{}, n.in(0), n.in(1))); }

// Paddle raises each logit to at least 64 below the largest, so the logarithm of a result is
// finite.
Value ConvertSoftmax(ImportedNode& n) {
  const Value y = FindConverter("Softmax")(n);
  if (n.Get(kOnlyWeighs, false) || n.rank() == 0 || n.dims().Contains(0)) return y;
  return n(Max{}, y, Times(n, n(ReduceMax{{n.Axis(-1)}, true}, y), std::exp(-64)));
}

Value ConvertPrelu(ImportedNode& n) { return n(WithAttributes(n, Prelu{}), n.in(0), n.in(1)); }

Value ConvertPixelShuffle(ImportedNode& n) {
  const bool up = n.HasAttribute("upscale_factor");
  return ConvertAs(
      n, up ? "DepthToSpace" : "SpaceToDepth", {n.in(0)},
      {{"blocksize", n.Get<int64_t>(up ? "upscale_factor" : "downscale_factor")}, {"mode", "CRD"}});
}

Value ConvertChannelShuffle(ImportedNode& n) {
  return n(ChannelShuffle{n.Get<int64_t>("groups", 1)}, n.in(0));
}

}  // namespace

Signatures NetworkSignatures() {
  constexpr std::string_view kConvs = "conv2d conv3d depthwise_conv2d";
  constexpr std::string_view kTransposed =
      "conv2d_transpose conv3d_transpose depthwise_conv2d_transpose";
  constexpr std::string_view kShuffles = "pixel_shuffle pixel_unshuffle";
  return {
      {"addmm", "addmm", ConvertAddmm, "Input X Y", "Out", "Alpha=alpha Beta=beta"},
      {"affine_grid", "affine_grid", FindConverter("AffineGrid"), "Theta output_shape=OutputShape",
       "Output"},
      {"bilinear", "bilinear_tensor_product", ConvertBilinear, "X Y Weight Bias"},
      {"dot", "dot", ConvertDot, "X Y"},
      {"mv", "mv", ConvertMatmul, "X Vec"},
      {"batch_norm", "batch_norm", ChannelsFirst<ConvertBatchNorm>, "X Mean Variance Scale Bias",
       "Y"},
      {"channel_shuffle", "channel_shuffle shuffle_channel", ChannelsFirst<ConvertChannelShuffle>,
       "X", "Out", "group=groups"},
      {kConvs, kConvs, ChannelsFirst<ConvertConv>, "Input Filter", "Output"},
      {kTransposed, kTransposed, ChannelsFirst<ConvertConvTranspose>,
       "Input Filter output_size=", "Output"},
      {"einsum", "einsum", FindConverter("Einsum"), "*Operands"},
      {"group_norm instance_norm", "group_norm instance_norm", ChannelsFirst<ConvertGroupNorm>,
       "X Scale Bias", "Y"},
      {"layer_norm", "layer_norm", ConvertLayerNorm, "X Scale Bias", "Y"},
      {"log_softmax", "log_softmax", FindConverter("LogSoftmax")},
      {"matmul bmm", "matmul matmul_v2 bmm", ConvertMatmul, "X Y", "Out",
       "trans_x=transpose_x trans_y=transpose_y transpose_X=transpose_x transpose_Y=transpose_y"},
      {"", "mul", ConvertFlatProduct, "X Y"},
      {kShuffles, kShuffles, ChannelsFirst<ConvertPixelShuffle>},
      {"prelu", "prelu", ConvertPrelu, "X Alpha"},
      {"softmax", "softmax", ConvertSoftmax},
  };
}

}  // namespace oarlock::internal::paddle
