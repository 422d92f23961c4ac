// Implements the attributes and type inference of Pad.

#include "oarlock/framework/ops/tensor/pad.h"

#include <algorithm>

namespace oarlock {

std::span<const EnumName<PadMode>> NamesOf(PadMode) {
  static constexpr auto kNames = std::to_array<EnumName<PadMode>>({
      {"constant", PadMode::kConstant},
      {"reflect", PadMode::kReflect},
      {"edge", PadMode::kEdge},
      {"wrap", PadMode::kWrap},
  });
  return kNames;
}

void Pad::Attributes(AttributeVisitor& v) {
  v("pads", pads);
  v("mode", mode);
  v("value", value);
}

TensorType Pad::Infer(const TensorType& x) const {
  OARLOCK_ENFORCE(std::ssize(pads) == 2 * x.rank(), "pads must have ", 2 * x.rank(),
                  " values, not ", pads.size());
  TensorType result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    int64_t kept = x.dims[axis];
    for (const int64_t pad : {pads[axis], pads[x.rank() + axis]}) {
      OARLOCK_ENFORCE(pad >= -internal::kMaxElements && pad <= internal::kMaxElements, "a pad of ",
                      pad, " does not fit axis ", axis);
      kept += std::min<int64_t>(pad, 0);
      result.dims[axis] += pad;
    }
    OARLOCK_ENFORCE(result.dims[axis] >= 0, "the pads crop more than the whole of axis ", axis);
    OARLOCK_ENFORCE(mode == PadMode::kConstant || kept > 0 || result.dims[axis] == 0, "axis ", axis,
                    " has no element to repeat");
  }
  return result;
}

}  // namespace oarlock
