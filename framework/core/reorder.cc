#include "oarlock/framework/core/reorder.h"

#include <array>

namespace oarlock {

std::span<const EnumName<Format>> NamesOf(Format) {
  static constexpr auto kNames = std::to_array<EnumName<Format>>({
      {"row_major", Format::kRowMajor},
      {"channels_last", Format::kChannelsLast},
      {"blocked8", Format::kBlocked8},
      {"blocked16", Format::kBlocked16},
  });
  return kNames;
}

Reorder Reorder::To(const Layout& layout) {
  return {.strides = layout.strides(),
          .block_axis = layout.block().axis,
          .block_size = layout.block().size};
}

Layout Reorder::Target(const Dims& dims) const {
  if (!strides.empty()) return Layout(strides, {block_axis, block_size});
  if (format == Format::kRowMajor) return Layout::RowMajor(dims);
  if (format == Format::kChannelsLast) return Layout::ChannelsLast(dims);
  return Layout::Blocked(dims, format == Format::kBlocked8 ? 8 : 16);
}

void Reorder::Attributes(AttributeVisitor& v) {
  v("format", format);
  v("strides", strides);
  v("block_axis", block_axis);
  v("block_size", block_size);
}

TensorType Reorder::Infer(const TensorType& x) const {
  const Geometry target{x.dims, Target(x.dims)};
  internal::ExtentOf(target);
  OARLOCK_ENFORCE(!internal::MayOverlapItself(target), "strides ", strides,
                  " make elements overlap");
  return x;
}

}  // namespace oarlock
