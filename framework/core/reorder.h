#ifndef OARLOCK_FRAMEWORK_CORE_REORDER_H_
#define OARLOCK_FRAMEWORK_CORE_REORDER_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "oarlock/framework/core/op.h"

namespace oarlock {

enum class Format : uint8_t { kRowMajor, kChannelsLast, kBlocked8, kBlocked16 };
std::span<const EnumName<Format>> NamesOf(Format);

// The same values in another layout. It stands beside the resolver, which inserts it, and is the
// only op that names a layout.
struct Reorder {
  static constexpr std::string_view kName = "reorder";
  Format format = Format::kRowMajor;
  // If there are strides, these three take the place of `format`.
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
