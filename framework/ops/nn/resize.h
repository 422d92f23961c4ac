// The resize op. Its enums and their names are those of ONNX's Resize.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_RESIZE_H_
#define OARLOCK_FRAMEWORK_OPS_NN_RESIZE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Says how values are interpolated.
enum class ResizeMode : uint8_t { kNearest, kLinear, kCubic };
// Says how an index of the result maps to a coordinate in x. SourceOf has the formulas.
enum class ResizeCoordinates : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kTfHalfPixelForNn,
  kAlignCorners,
  kAsymmetric,
  kTfCropAndResize,
};
// Says how kNearest rounds a coordinate to an index.
enum class ResizeRounding : uint8_t { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil };
std::span<const EnumName<ResizeMode>> NamesOf(ResizeMode);
std::span<const EnumName<ResizeCoordinates>> NamesOf(ResizeCoordinates);
std::span<const EnumName<ResizeRounding>> NamesOf(ResizeRounding);

// Takes x, and resamples it along any axes. It needs `sizes`, `scales` or both, with a value for
// every axis; a missing list is computed from the other. Kernels see both lists. Except with
// kNearest, they see only one resampled axis at a time.
struct Resize {
  static constexpr std::string_view kName = "resize";
  Dims sizes;
  std::vector<double> scales;
  ResizeMode mode = ResizeMode::kNearest;
  ResizeCoordinates coordinates = ResizeCoordinates::kHalfPixel;
  ResizeRounding rounding = ResizeRounding::kRoundPreferFloor;
  double cubic_a = -0.75;        // This is the coefficient of the cubic filter.
  bool exclude_outside = false;  // If set, filter taps outside x get no weight.
  bool antialias = false;        // If set, the filter widens when it downsamples.
  // These two apply to kTfCropAndResize. `roi` is the region to crop, as fractions of each axis:
  // all starts and then all ends. `outside` is the result wherever that region lies outside x.
  std::vector<double> roi;
  double outside = 0;

  void Attributes(AttributeVisitor& v);
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x) const { return {x.dtype, sizes}; }
};

namespace internal {

// Returns whether the op changes `axis`. The op must have been lowered.
bool Resamples(const Resize& op, const Dims& x, int axis);
// Returns the coordinate on an axis of x that the result's `index` maps to, or nothing if a crop
// puts it outside x. The op must have been lowered.
std::optional<double> SourceOf(const Resize& op, const Dims& x, int axis, int64_t index);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_RESIZE_H_
