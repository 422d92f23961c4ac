// Implements the attributes and type inference of GridSample.

#include "oarlock/framework/ops/nn/grid_sample.h"

#include <array>

#include "oarlock/framework/ops/family.h"

namespace oarlock::internal {

std::span<const EnumName<GridPadding>> NamesOf(GridPadding) {
  using enum GridPadding;
  static constexpr auto kNames = std::to_array<EnumName<GridPadding>>(
      {{"zeros", kZeros}, {"border", kBorder}, {"reflection", kReflection}});
  return kNames;
}

void GridSample::Attributes(AttributeVisitor& v) {
  v("mode", mode);
  v("padding", padding);
  v("align_corners", align_corners);
  v("in_pixels", in_pixels);
}

TensorType GridSample::Infer(const TensorType& x, const TensorType& grid) {
  RequireSameDType(x, grid);
  OARLOCK_ENFORCE(x.rank() >= 3, "x needs a batch axis, a channel axis and a spatial axis");
  if (x.rank() > 5) Fail(ErrorCode::kUnsupported, "more than 3 spatial axes");
  OARLOCK_ENFORCE(grid.rank() >= 2 && grid.dims[0] == x.dims[0] && grid.dims.back() == x.rank() - 2,
                  "the grid must have the batch of x, and ", x.rank() - 2,
                  " coordinates for each point");
  return {x.dtype, Concatenate(x.dims.Slice(0, 2), grid.dims.Slice(1, grid.rank() - 1))};
}

}  // namespace oarlock::internal
