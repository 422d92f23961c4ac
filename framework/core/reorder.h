#ifndef OARLOCK_FRAMEWORK_CORE_REORDER_H_
#define OARLOCK_FRAMEWORK_CORE_REORDER_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "oarlock/framework/core/op.h"

namespace oarlock {

enum class Format : uint8_t { kRowMajor, kChannelsLast, kBlocked8, kBlocked16 };
std::span<const EnumName<Format>> NamesOf(Format);

// Copies a tensor into another layout. It is the only op that names a layout. The planner inserts
// it wherever it is needed, which is why it is part of the core.
struct Reorder {
  static constexpr std::string_view kName = "reorder";
  Format format = Format::kRowMajor;
  // If `strides` is not empty, these three fields give the layout, and `format` is ignored.
  Dims strides;
  int block_axis = -1;
  int block_size = 1;

  static Reorder To(const Layout& layout);
  Layout Target(const Dims& dims) const;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& x) const;
  static void Grad(GradBuilder& g) { g.Set(0, g.dout(0)); }
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_CORE_REORDER_H_
