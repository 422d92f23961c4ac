// The op that pads or crops a tensor.

#ifndef OARLOCK_FRAMEWORK_OPS_TENSOR_PAD_H_
#define OARLOCK_FRAMEWORK_OPS_TENSOR_PAD_H_

#include <vector>

#include "oarlock/framework/ops/family.h"

namespace oarlock {

// Says what fills the padding. The modes have the meaning that they have in ONNX and numpy.
enum class PadMode : uint8_t { kConstant, kReflect, kEdge, kWrap };
std::span<const EnumName<PadMode>> NamesOf(PadMode);

// Takes x, and adds elements at the start and the end of each axis.
struct Pad {
  static constexpr std::string_view kName = "pad";
  // The amounts for every axis: all starts, and then all ends. A negative amount crops, and
  // cropping happens before any padding.
  std::vector<int64_t> pads;
  PadMode mode = PadMode::kConstant;
  double value = 0;  // This fills the padding under kConstant.

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& x) const;
  void Grad(GradBuilder& g) const;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_TENSOR_PAD_H_
