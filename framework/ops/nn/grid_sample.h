// The op that reads an image at given coordinates.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_GRID_SAMPLE_H_
#define OARLOCK_FRAMEWORK_OPS_NN_GRID_SAMPLE_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "oarlock/framework/core/op.h"
#include "oarlock/framework/ops/nn/resize.h"

namespace oarlock::internal {

// Says what lies outside the image.
enum class GridPadding : uint8_t { kZeros, kBorder, kReflection };
std::span<const EnumName<GridPadding>> NamesOf(GridPadding);

// Takes x [N, C, spatial...] with 1 to 3 spatial axes, and a grid [N, points..., spatial axes].
// Gives [N, C, points...]. A point's first coordinate is for the last axis of x. Coordinates from
// -1 to 1 span the image.
struct GridSample {
  static constexpr std::string_view kName = "grid_sample";
  ResizeMode mode = ResizeMode::kLinear;
  GridPadding padding = GridPadding::kZeros;
  // If set, -1 and 1 are the centres of the outermost pixels, and not their edges.
  bool align_corners = false;
  bool in_pixels = false;  // If set, a coordinate is the index of a pixel instead.

  void Attributes(AttributeVisitor& v);
  static TensorType Infer(const TensorType& x, const TensorType& grid);
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_NN_GRID_SAMPLE_H_
