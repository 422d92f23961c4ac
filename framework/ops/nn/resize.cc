// Implements the lowering of Resize and its coordinate transformations.

#include "oarlock/framework/ops/nn/resize.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/tensor/cast.h"

namespace oarlock {
namespace {

using enum ResizeCoordinates;

// Returns the op with its sizes, scales and roi all filled in and checked.
Resize WithDefaults(Resize op, const Dims& x) {
  const int rank = x.size();
  const bool sized = op.sizes.size() == rank;
  const bool scaled = std::ssize(op.scales) == rank;
  OARLOCK_ENFORCE((sized || scaled) && (sized || op.sizes.empty()) && (scaled || op.scales.empty()),
                  "it needs a size or a scale for each of ", rank, " axes");
  for (int axis = 0; axis < rank; ++axis) {
    const auto size = static_cast<double>(x[axis]);
    if (!scaled)
      op.scales.push_back(
          op.sizes[axis] <= 0 || size == 0 ? 1 : static_cast<double>(op.sizes[axis]) / size);
    const double scale = op.scales[axis];
    OARLOCK_ENFORCE(scale > 0 && scale < 0x1p50, "a scale is ", scale);
    // The size is computed in f32, to match ONNX's shape inference.
    if (!sized)
      op.sizes.push_back(scale == 1 ? x[axis]
                                    : internal::Saturated<int64_t>(static_cast<float>(size) *
                                                                   static_cast<float>(scale)));
    OARLOCK_ENFORCE(x[axis] > 0 || op.sizes[axis] == 0, "axis ", axis, " has no element to repeat");
    OARLOCK_ENFORCE(op.sizes[axis] == 0 || scale * size >= 0.25, "a scale of ", scale,
                    " leaves nothing of axis ", axis);
  }
  if (op.coordinates != kTfCropAndResize || op.roi.empty()) {
    op.roi.assign(rank, 0);
    op.roi.resize(2 * rank, 1);
  }
  OARLOCK_ENFORCE(std::ssize(op.roi) == 2 * rank, "the roi must have ", 2 * rank, " values");
  OARLOCK_ENFORCE(std::ranges::none_of(op.roi, [](double edge) { return std::isnan(edge); }),
                  "the roi holds a NaN");
  return op;
}

}  // namespace

std::span<const EnumName<ResizeMode>> NamesOf(ResizeMode) {
  using enum ResizeMode;
  static constexpr auto kNames = std::to_array<EnumName<ResizeMode>>(
      {{"nearest", kNearest}, {"linear", kLinear}, {"bilinear", kLinear}, {"cubic", kCubic}});
  return kNames;
}

std::span<const EnumName<ResizeCoordinates>> NamesOf(ResizeCoordinates) {
  static constexpr auto kNames = std::to_array<EnumName<ResizeCoordinates>>({
      {"half_pixel", kHalfPixel},
      {"half_pixel_symmetric", kHalfPixelSymmetric},
      {"pytorch_half_pixel", kPytorchHalfPixel},
      {"tf_half_pixel_for_nn", kTfHalfPixelForNn},
      {"align_corners", kAlignCorners},
      {"asymmetric", kAsymmetric},
      {"tf_crop_and_resize", kTfCropAndResize},
  });
  return kNames;
}

std::span<const EnumName<ResizeRounding>> NamesOf(ResizeRounding) {
  using enum ResizeRounding;
  static constexpr auto kNames =
      std::to_array<EnumName<ResizeRounding>>({{"round_prefer_floor", kRoundPreferFloor},
                                               {"round_prefer_ceil", kRoundPreferCeil},
                                               {"floor", kFloor},
                                               {"ceil", kCeil}});
  return kNames;
}

void Resize::Attributes(AttributeVisitor& v) {
  v("sizes", sizes);
  v("scales", scales);
  v("mode", mode);
  v("coordinates", coordinates);
  v("rounding", rounding);
  v("cubic_a", cubic_a);
  v("exclude_outside", exclude_outside);
  v("antialias", antialias);
  v("roi", roi);
  v("outside", outside);
}

std::optional<Value> Resize::Lower(LowerBuilder& b) const {
  const TensorType& x = b.inputs()[0];
  const Resize full = WithDefaults(*this, x.dims);
  std::vector<int> axes;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (internal::Resamples(full, x.dims, axis)) axes.push_back(axis);
  }
  if (axes.empty()) return b.in(0);
  const bool interpolates = mode != ResizeMode::kNearest;
  // Kernels interpolate only f32 and f64, so other dtypes go through one of those.
  if (interpolates && x.dtype != DType::kF32 && x.dtype != DType::kF64) {
    const Value y =
        b.Add(full, {b.Add(Cast{SizeOf(x.dtype) <= 2 ? DType::kF32 : DType::kF64}, {b.in(0)})});
    return b.Add(Cast{x.dtype}, {IsFloat(x.dtype) ? y : b.Add(Round{}, {y})});
  }
  if (!interpolates || axes.size() == 1) {
    const bool complete = !sizes.empty() && !scales.empty() && roi == full.roi;
    return complete ? std::nullopt : std::optional(b.Add(full, {b.in(0)}));
  }
  // The filters are separable, so interpolate along one axis after another.
  Value y = b.in(0);
  for (const int axis : axes) {
    Resize step = full;
    step.sizes = b.type(y).dims;
    step.sizes[axis] = full.sizes[axis];
    for (const int other : axes) {
      if (other == axis) continue;
      step.scales[other] = step.roi[x.rank() + other] = 1;
      step.roi[other] = 0;
    }
    y = b.Add(step, {y});
  }
  return y;
}

bool internal::Resamples(const Resize& op, const Dims& x, int axis) {
  return op.sizes[axis] != x[axis] || op.scales[axis] != 1 || op.roi[axis] != 0 ||
         op.roi[x.size() + axis] != 1;
}

std::optional<double> internal::SourceOf(const Resize& op, const Dims& x, int axis, int64_t index) {
  const auto i = static_cast<double>(index);
  const auto size = static_cast<double>(x[axis]);
  const double scale = op.scales[axis];
  const auto length = static_cast<double>(op.sizes[axis]);
  const bool single = op.sizes[axis] == 1;
  const double centred = (i + 0.5) / scale - 0.5;
  switch (op.coordinates) {
    case kHalfPixel:
      return centred;
    case kHalfPixelSymmetric:
      // This form measures from the middle and divides once, so that a coordinate that should be an
      // integer comes out exact.
      return (size - 1) / 2 + (i - (length - 1) / 2) / scale;
    case kPytorchHalfPixel:
      return single ? 0 : centred;
    case kTfHalfPixelForNn:
      return centred + 0.5;
    case kAlignCorners:
      return single ? 0 : i * (size - 1) / (length - 1);
    case kAsymmetric:
      return i / scale;
    default:
      const double start = op.roi[axis];
      const double fraction =
          start + (op.roi[x.size() + axis] - start) * (single ? 0.5 : i / (length - 1));
      // The bounds test uses the coordinate rounded to f32, so that a rounding error at the edge of
      // x does not count as outside.
      const auto source = static_cast<float>(fraction * (size - 1));
      return source >= 0 && source <= size - 1 ? std::optional(fraction * (size - 1))
                                               : std::nullopt;
  }
}

}  // namespace oarlock
