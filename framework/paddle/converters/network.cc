// Converts convolutions, pooling, the norms and matrix products.

#include <algorithm>
#include <cmath>
#include <limits>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/paddle/converters/converters.h"

namespace oarlock::internal::paddle {
namespace {

// Paddle has one pad for each axis, or the start and the end of one axis after another.
Dims PadsOf(const ImportedNode& n) {
  const Dims given = n.Get<Dims>("paddings");
  if (given.size() != 2 * (n.rank() - 2)) return given;
  Dims pads;
  for (const int side : {0, 1}) {
    for (int i = side; i < given.size(); i += 2) pads.push_back(given[i]);
  }
  return pads;
}

template <class T>
T Windowed(const ImportedNode& n) {
  T op = Op(T{})
             .With({{"auto_pad", n.Get<std::string>("padding_algorithm", "EXPLICIT")}})
             .template As<T>();
  op.strides = n.Get<Dims>("strides");
  op.pads = PadsOf(n);
  op.dilations = n.Get<Dims>("dilations");
  if constexpr (requires { op.groups; }) op.groups = n.Get<int64_t>("groups", 1);
  return op;
}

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

// In ceil mode, Paddle keeps a last window that lies wholly in the padding, which ONNX drops. This
// adds such windows to `y`, with the value that Paddle gives them.
Value WithEmptyWindows(ImportedNode& n, Value y, const Pooling& pooling) {
  const Window& w = pooling.window;
  Pad pad{.pads = std::vector<int64_t>(2 * static_cast<size_t>(n.rank())),
          .value = pooling.max                 ? std::numeric_limits<float>::lowest()
                   : pooling.count_include_pad ? 0
                                               : std::nan("")};
  for (int i = 0; i < w.rank(); ++i) {
    const int64_t room = w.input[i] + w.pads_begin[i] + w.pads_end[i] - w.Span(i);
    const bool drops = room > 0 && room > (w.output[i] - 1) * w.strides[i];
    pad.pads[n.rank() + 2 + i] = drops ? 1 : 0;
  }
  return std::ranges::count(pad.pads, 1) > 0 ? n(pad, y) : y;
}

template <class T>
Value Pooled(ImportedNode& n, const Dims& kernel) {
  T op = Windowed<T>(n);
  op.kernel = kernel;
  op.ceil_mode = n.Get("ceil_mode", false);
  if constexpr (std::is_same_v<T, AvgPool>) op.count_include_pad = !n.Get("exclusive", true);
  const Value y = n(op, n.in(0));
  return op.ceil_mode ? WithEmptyWindows(n, y, PoolingOf(op, n.dims())) : y;
}

Value ConvertPool(ImportedNode& n) {
  const bool is_max = n.Choice("pooling_type", {"max", "avg"}) == "max";
  const Dims kernel = n.List("", 1);
  const bool adapts = n.Get("adaptive", false);
  if (n.Get("global_pooling", false) || (adapts && AllOnes(kernel)))
    return n(is_max ? Op(GlobalMaxPool{}) : Op(GlobalAvgPool{}), n.in(0));
  if (adapts) return n(is_max ? Op(AdaptiveMaxPool{kernel}) : Op(AdaptiveAvgPool{kernel}), n.in(0));
  return is_max ? Pooled<MaxPool>(n, kernel) : Pooled<AvgPool>(n, kernel);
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
  constexpr std::string_view kPools = "pool2d pool3d max_pool2d_with_index max_pool3d_with_index";
  constexpr std::string_view kShuffles = "pixel_shuffle pixel_unshuffle";
  return {
      {"batch_norm", "batch_norm", ChannelsFirst<ConvertBatchNorm>, "X Mean Variance Scale Bias",
       "Y"},
      {"channel_shuffle", "channel_shuffle shuffle_channel", ChannelsFirst<ConvertChannelShuffle>,
       "X", "Out", "group=groups"},
      {kConvs, kConvs, ChannelsFirst<ConvertConv>, "Input Filter", "Output"},
      {kTransposed, kTransposed, ChannelsFirst<ConvertConvTranspose>,
       "Input Filter output_size=", "Output"},
      {"einsum", "einsum", FindConverter("Einsum"), "*Operands"},
      {"grid_sample", "grid_sampler", FindConverter("GridSample"), "X Grid", "Output"},
      {"group_norm instance_norm", "group_norm instance_norm", ChannelsFirst<ConvertGroupNorm>,
       "X Scale Bias", "Y"},
      {"layer_norm", "layer_norm", ConvertLayerNorm, "X Scale Bias", "Y"},
      {"log_softmax", "log_softmax", FindConverter("LogSoftmax")},
      {"matmul bmm", "matmul matmul_v2 bmm", ConvertMatmul, "X Y", "Out",
       "trans_x=transpose_x trans_y=transpose_y transpose_X=transpose_x transpose_Y=transpose_y"},
      {"", "mul", ConvertFlatProduct, "X Y"},
      {kShuffles, kShuffles, ChannelsFirst<ConvertPixelShuffle>},
      {kPools, kPools, ChannelsFirst<ConvertPool>, "X kernel_size=ksize", "Out",
       "ksize=kernel_size"},
      {"prelu", "prelu", ConvertPrelu, "X Alpha"},
      {"softmax", "softmax", FindConverter("Softmax")},
  };
}

}  // namespace oarlock::internal::paddle
