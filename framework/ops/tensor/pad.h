#ifndef OARLOCK_FRAMEWORK_OPS_TENSOR_PAD_H_
#define OARLOCK_FRAMEWORK_OPS_TENSOR_PAD_H_

#include <vector>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

enum class PadMode : uint8_t { kConstant, kReflect, kEdge, kWrap };
std::span<const EnumName<PadMode>> NamesOf(PadMode);

struct Pad {
  static constexpr std::string_view kName = "pad";
  // For every axis: all starts, then all ends. A negative amount crops, before any padding.
  std::vector<int64_t> pads;
  PadMode mode = PadMode::kConstant;
  double value = 0;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& x) const;
  void Grad(GradBuilder& g) const;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_TENSOR_PAD_H_
