// Converts the interpolations and grid sampling. An interpolation maps index i of the result to
// i * ratio in x, where the ratio is an f32, and is 0 for a result of one element.

#include <algorithm>
#include <array>
#include <cmath>

#include "oarlock/framework/ops/nn/grid_sample.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/paddle/converters/converters.h"

namespace oarlock::internal::paddle {
namespace {

// The inputs are x, the sizes as a tensor, the sizes as a list, and the scales.
enum InterpolationInput : uint8_t { kSizeTensor = 1, kSizeList = 2, kScales = 3 };

// Returns the op's sizes and scales. A scale that is given decides the ratio, even where the size
// has been rounded.
Resize SizesAndScales(ImportedNode& n) {
  const int axes = n.rank() - 2;
  OARLOCK_ENFORCE(axes >= 1 && axes <= 3, "x must have 1 to 3 spatial axes");
  Dims sizes = n.List("", n.has(kSizeList) ? kSizeList : kSizeTensor);
  std::vector<double> scales =
      n.has(kScales) && !n.has(kSizeList) ? n.Floats(kScales) : std::vector<double>();
  if (scales.size() == 1) scales.assign(axes, double{scales[0]});
  if (!scales.empty() && scales[0] <= 0) scales.clear();
  OARLOCK_ENFORCE(
      (sizes.empty() || sizes.size() == axes) && (scales.empty() || std::ssize(scales) >= axes),
      "it needs a size or a scale for each of ", axes, " axes");

  Resize op{n.dims().Slice(0, 2), {1, 1}};
  constexpr std::array kSizeNames = {"out_d", "out_h", "out_w"};
  for (int i = 0; i < axes; ++i) {
    const auto from = static_cast<float>(n.dims()[2 + i]);
    const int64_t size = !sizes.empty() ? sizes[i]
                         : !scales.empty()
                             ? Saturated<int64_t>(from * static_cast<float>(scales[i]))
                             : n.Get<int64_t>(kSizeNames.at(3 - axes + i));
    OARLOCK_ENFORCE(size > 0 && from > 0, "a spatial axis of x or of the result is empty");
    op.sizes.push_back(size);
    op.scales.push_back(!scales.empty() ? scales[i] : static_cast<double>(size) / from);
  }
  return op;
}

// Which element is the nearest depends on how the product rounds, so it is computed as Paddle does.
Value PickNearest(ImportedNode& n, const Resize& op, bool aligns) {
  Value y = n.in(0);
  for (int axis = 2; axis < n.rank(); ++axis) {
    const auto last = static_cast<float>(n.dims()[axis] - 1);
    const int64_t size = op.sizes[axis];
    const float ratio = size == 1 ? 0
                        : aligns  ? last / static_cast<float>(size - 1)
                                  : static_cast<float>(1 / op.scales[axis]);
    const Value places = n(Mul{}, n.As(DType::kF32, n.Iota(size)), n.Scalar(DType::kF32, ratio));
    const Value rounded = n(Scale{.bias = aligns ? 0.5 : 0}, n.As(DType::kF64, places));
    y = n(Gather{axis}, y, n.As(DType::kI64, n(Clip{0, last}, rounded)));
  }
  return y;
}

Value ConvertInterpolation(ImportedNode& n) {
  Resize op = SizesAndScales(n);
  if (op.sizes == n.dims()) return n.in(0);
  const std::string method =
      n.Choice("interp_method", {"bilinear", "linear", "trilinear", "nearest", "bicubic"});
  const bool aligns = n.Get("align_corners", true);
  if (method == "nearest") {
    const auto is_exact = [](double scale) {
      return scale > 0 && std::exp2(std::ilogb(scale)) == scale;
    };
    if (aligns || !std::ranges::all_of(op.scales, is_exact)) return PickNearest(n, op, aligns);
    op.coordinates = ResizeCoordinates::kAsymmetric;
    op.rounding = ResizeRounding::kFloor;
    return n(op, n.in(0));
  }
  op.mode = method == "bicubic" ? ResizeMode::kCubic : ResizeMode::kLinear;
  const bool is_centred = method == "bicubic" || n.Get("align_mode", 1) == 0;
  op.coordinates = aligns       ? ResizeCoordinates::kAlignCorners
                   : is_centred ? ResizeCoordinates::kHalfPixel
                                : ResizeCoordinates::kAsymmetric;
  for (int axis = 2; axis < n.rank(); ++axis) {
    if (op.sizes[axis] == 1) op.scales[axis] = 0x1p40;  // This makes the ratio as good as 0.
  }
  return n(op, n.in(0));
}

// Folds coordinates into the range from `low` to `low + span`, with a mirror at each end.
Value Reflected(ImportedNode& n, Value x, double low, double span) {
  if (span == 0) return x;
  const Value phase = n(Mod{}, n(Abs{}, n(Scale{1, -low}, x)), n.Like(x, 2 * span));
  return n(Scale{1, low}, n(Min{}, phase, n(Scale{-1, 2 * span}, phase)));
}

// Paddle differs from ONNX only for a point midway between two nearest pixels. It reflects the
// point before it rounds, and with the older format it rounds halves away from zero.
template <bool is_legacy>
Value ConvertGridSampling(ImportedNode& n) {
  if (n.Get<std::string>("mode") != "nearest") return FindConverter("GridSample")(n);
  const std::string padding = n.Choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligns = n.Get("align_corners", true);
  const int axes = n.rank() - 2;
  OARLOCK_ENFORCE(axes > 0 && n.dim(1, -1) == axes, "a point needs a value for each spatial axis");
  std::vector<Value> coordinates;
  for (int i = 0; i < axes; ++i) {
    const double low = aligns ? 0 : -0.5;
    const auto span = static_cast<double>(n.dim(0, -1 - i) - (aligns ? 1 : 0));
    const Value given = n.Sliced(n.in(1), n.rank(1) - 1, i, i + 1);
    const Value pixels = n(Scale{span / 2, low}, n(Scale{1, 1}, given));
    coordinates.push_back(padding == "reflection" ? Reflected(n, pixels, low, span) : pixels);
  }
  const Value grid = n(Concat{-1}, coordinates);
  return n(GridSample{.mode = ResizeMode::kNearest,
                      .padding = padding == "zeros" ? GridPadding::kZeros : GridPadding::kBorder,
                      .in_pixels = true},
           n.in(0), is_legacy ? RoundedAway(n, grid) : grid);
}

}  // namespace

Signatures ResizeSignatures() {
  return {{"bicubic_interp bilinear_interp linear_interp nearest_interp trilinear_interp",
           "bicubic_interp_v2 bilinear_interp_v2 linear_interp_v2 nearest_interp_v2 "
           "trilinear_interp_v2",
           ChannelsFirst<ConvertInterpolation>, "X OutSize sizes=SizeTensor scale=Scale"},
          {"grid_sample", "", ConvertGridSampling<false>, "X Grid", "Output"},
          {"", "grid_sampler", ConvertGridSampling<true>, "X Grid", "Output"}};
}

}  // namespace oarlock::internal::paddle
