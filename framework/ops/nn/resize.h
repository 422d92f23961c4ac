#ifndef OARLOCK_FRAMEWORK_OPS_NN_RESIZE_H_
#define OARLOCK_FRAMEWORK_OPS_NN_RESIZE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// The enums and their names are ONNX's.
enum class ResizeMode : uint8_t { kNearest, kLinear, kCubic };
enum class ResizeCoordinates : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kTfHalfPixelForNn,
  kAlignCorners,
  kAsymmetric,
  kTfCropAndResize,
};
enum class ResizeRounding : uint8_t { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil };
std::span<const EnumName<ResizeMode>> NamesOf(ResizeMode);
std::span<const EnumName<ResizeCoordinates>> NamesOf(ResizeCoordinates);
std::span<const EnumName<ResizeRounding>> NamesOf(ResizeRounding);

// Resamples any axes. It needs `sizes`, `scales` or both, with a value for every axis; the one that
// is left out follows from the other. Kernels see both, and interpolate along one axis at a time.
struct Resize {
  static constexpr std::string_view kName = "resize";
  Dims sizes;
  std::vector<double> scales;
  ResizeMode mode = ResizeMode::kNearest;
  ResizeCoordinates coordinates = ResizeCoordinates::kHalfPixel;
  ResizeRounding rounding = ResizeRounding::kRoundPreferFloor;
  double cubic_a = -0.75;
  bool exclude_outside = false;
  bool antialias = false;
  // For kTfCropAndResize: all starts and then all ends, as fractions, and the value outside x.
  std::vector<double> roi;
  double outside = 0;

  void Attributes(AttributeVisitor& v);
  std::optional<Value> Lower(LowerBuilder& b) const;
  TensorType Infer(const TensorType& x) const { return {x.dtype, sizes}; }
};

namespace internal {

// These take a lowered op.
bool Resamples(const Resize& op, const Dims& x, int axis);
// Where an index of the result lies on an axis of x. Nothing if the crop is outside x there.
std::optional<double> SourceOf(const Resize& op, const Dims& x, int axis, int64_t index);

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_RESIZE_H_
