// Converts the ops that sample images at computed places, and those of object detectors.

#include <algorithm>

#include "oarlock/framework/onnx/converters/converters.h"
#include "oarlock/framework/ops/nn/boxes.h"
#include "oarlock/framework/ops/nn/col2im.h"
#include "oarlock/framework/ops/nn/grid_sample.h"
#include "oarlock/framework/ops/ops.h"

namespace oarlock::internal {
namespace {

Value ConvertGridSample(ImportedNode& n) {
  // Before opset 20 the modes were "bilinear" and "bicubic".
  auto mode = n.Get<std::string>("mode", "linear");
  if (mode.starts_with("bi")) mode.erase(0, 2);
  const Op op =
      Op(GridSample{.align_corners = n.Get("align_corners", false)})
          .With({{"mode", mode}, {"padding", n.Get<std::string>("padding_mode", "zeros")}});
  const bool wide = !IsFloat(n.dtype(0)) || n.dtype(0) == DType::kF64 || n.dtype(1) == DType::kF64;
  const DType dtype = wide ? DType::kF64 : DType::kF32;
  return n.As(n.dtype(), n(op, n.As(dtype, n.in(0)), n.As(dtype, n.in(1))));
}

// Returns where each tap of the window lies at each of its positions, as [taps * positions, axes].
// The last spatial axis comes first, as GridSample wants it.
Value TapPlaces(ImportedNode& n, const Window& w) {
  const int axes = w.rank();
  const Expand to_all{Concatenate(Concatenate(w.kernel, w.output), {1})};
  std::vector<Value> coordinates;
  for (int i = axes - 1; i >= 0; --i) {
    const auto steps = [&](int64_t count, int trailing, int64_t step, int64_t start) {
      return n(Scale{static_cast<double>(step), static_cast<double>(start)},
               n.As(n.dtype(), n.Iota(count, trailing)));
    };
    coordinates.push_back(
        n(to_all, n(Add{}, steps(w.kernel[i], 2 * axes - i, w.dilations[i], 0),
                    steps(w.output[i], axes - i, w.strides[i], -w.pads_begin[i]))));
  }
  return n.Reshaped(n(Concat{-1}, coordinates),
                    {NumElements({NumElements(w.kernel), NumElements(w.output)}), axes});
}

// Samples x under each displaced tap, and multiplies those samples by the weights in a convolution
// with one tap. The inputs are x, the weights, the offsets, the bias and the mask.
Value ConvertDeformConv(ImportedNode& n) {
  const Dims x = n.dims();
  OARLOCK_ENFORCE(n.rank(1) == n.rank(), "the weights must have the rank of x");
  const auto conv = WithWindow(n, Conv{}).As<Conv>();
  const Window w = WindowOf(conv, x, n.dims(1));
  const auto groups = n.Get<int64_t>("offset_group", 1);
  RequireGroups(n.type(n.in(0)), groups);
  const int64_t taps = NumElements(w.kernel);
  const int64_t positions = NumElements(w.output);
  const int64_t images = NumElements({x[0], groups});
  const auto shape_with = [&](int64_t channels) {
    return Concatenate({x[0], NumElements({groups, taps, channels})}, w.output);
  };
  OARLOCK_ENFORCE(n.dims(2) == shape_with(w.rank()), "the offsets must have shape ",
                  shape_with(w.rank()));
  OARLOCK_ENFORCE(!n.has(4) || n.dims(4) == shape_with(1), "the mask must have shape ",
                  shape_with(1));

  const Slice reverse_axes{{-1}, {-1 - w.rank()}, {2}, {-1}};
  const Value offsets =
      MoveAxis(n, n(reverse_axes, n.Reshaped(n.in(2), {images, taps, w.rank(), positions})), 2, 3);
  const Value grid =
      n(Add{}, n.Reshaped(offsets, {images, taps * positions, w.rank()}), TapPlaces(n, w));
  // With the positions before the taps, the samples come out in the order that the convolution
  // reads them.
  const Value by_position =
      MoveAxis(n, n.Reshaped(grid, {images, taps, positions, w.rank()}), 1, 2);
  Value samples =
      n(GridSample{.in_pixels = true},
        n.Reshaped(n.in(0), Concatenate({images, x[1] / groups}, w.input)), by_position);
  if (n.has(4))
    samples =
        n(Mul{}, samples, MoveAxis(n, n.Reshaped(n.in(4), {images, 1, taps, positions}), 2, 3));

  std::vector<Value> operands = {n.Reshaped(samples, {x[0], x[1], positions, taps}),
                                 n.Reshaped(n.in(1), {n.dim(1, 0), n.dim(1, 1), 1, taps})};
  if (n.has(3)) operands.push_back(n.in(3));
  return n.Reshaped(n(Conv{.groups = conv.groups}, operands),
                    Concatenate({x[0], n.dim(1, 0)}, w.output));
}

Value ConvertCol2Im(ImportedNode& n) {
  const Col2Im op{n.List("", 1), n.List("", 2), n.Get<Dims>("strides"), n.Get<Dims>("pads"),
                  n.Get<Dims>("dilations")};
  return n.As(n.dtype(), n(op, IsFloat(n.dtype()) ? n.in(0) : n.As(DType::kI64, n.in(0))));
}

Value ConvertRoiAlign(ImportedNode& n) {
  const RoiAlign op{.height = n.Get<int64_t>("output_height", 1),
                    .width = n.Get<int64_t>("output_width", 1),
                    .scale = n.Get("spatial_scale", 1.0),
                    // torchvision writes -1 for 0.
                    .samples = std::max<int64_t>(n.Get<int64_t>("sampling_ratio"), 0),
                    .half_pixel = n.opset() >= 16 &&
                                  n.Choice("coordinate_transformation_mode",
                                           {"half_pixel", "output_half_pixel"}) == "half_pixel",
                    .max = n.Choice("mode", {"avg", "max"}) == "max"};
  return n(op, n.in(0), n.in(1), n.As(DType::kI64, n.in(2)));
}

// Each box starts with the index of its image.
Value ConvertMaxRoiPool(ImportedNode& n) {
  const Dims bins = n.Get<Dims>("pooled_shape");
  OARLOCK_ENFORCE(bins.size() == 2, "'pooled_shape' must have 2 values");
  OARLOCK_ENFORCE(n.rank(1) == 2 && n.dim(1, 1) == 5, "each box must have 5 values");
  const Value images = n.As(DType::kI64, n(Squeeze{{1}}, n.Sliced(n.in(1), 1, 0, 1)));
  return n(RoiMaxPool{bins[0], bins[1], n.Get("spatial_scale", 1.0)}, n.in(0),
           n.Sliced(n.in(1), 1, 1, 5), images);
}

// Gives a row of (image, class, box) for each box that is kept.
Value ConvertNonMaxSuppression(ImportedNode& n) {
  const auto given = [&](size_t input) { return n.has(input) && NumElements(n.dims(input)) > 0; };
  const NonMaxSuppression op{.max_boxes = given(2) ? n.Int(2) : 0,
                             .iou_threshold = given(3) ? n.Float(3) : 0,
                             .has_score_threshold = given(4),
                             .score_threshold = given(4) ? n.Float(4) : 0,
                             .centred = n.Get("center_point_box", false)};
  const Value kept = n(op, n.in(0), n.in(1));
  const Value places = n(Transpose{}, n(NonZero{}, n(GreaterEqual{}, kept, n.Like(kept, 0))));
  return n(Concat{1}, n.Sliced(places, 1, 0, 2), n(Unsqueeze{{1}}, n(GatherNd{}, kept, places)));
}

}  // namespace

Converters VisionConverters() {
  return {
      {"Col2Im", ConvertCol2Im},
      {"DeformConv", InF32<ConvertDeformConv>},
      {"GridSample", ConvertGridSample},
      {"MaxRoiPool", InF32<ConvertMaxRoiPool>},
      {"NonMaxSuppression", ConvertNonMaxSuppression},
      {"RoiAlign", ConvertRoiAlign},
      {"com.microsoft.GridSample", ConvertGridSample},
  };
}

}  // namespace oarlock::internal
