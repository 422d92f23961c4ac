// Lists the nodes on which Oarlock and ONNX Runtime may disagree, as docs/hosts/onnxruntime.md
// does.

#include "oarlock/tools/hosts/onnxruntime/differences.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "oarlock/tools/hosts/onnxruntime/values.h"

namespace oarlock::ort {
namespace {

using Integers = std::vector<int64_t>;

template <class T>
T AttributeOf(const Ort::ConstNode& node, std::string_view name, T value = {}) {
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (attribute.GetName() != name) continue;
    if constexpr (std::is_same_v<T, Integers>) {
      Ort::ThrowOnError(attribute.GetValueArray(value));
    } else {
      Ort::ThrowOnError(attribute.GetValue(value));
    }
  }
  return value;
}

int64_t At(const Integers& list, size_t i, int64_t otherwise) {
  return i < list.size() ? list[i] : otherwise;
}

bool IsInteger(const Ort::ConstValueInfo& value) {
  const uint8_t code = DlpackType(value.TypeInfo().GetTensorTypeAndShapeInfo().GetElementType())
                           .value_or(DLDataType{kDLOpaqueHandle})
                           .code;
  return code == kDLInt || code == kDLUInt;
}

bool IsBool(const Ort::ConstValueInfo& value) {
  return value.TypeInfo().GetTensorTypeAndShapeInfo().GetElementType() ==
         ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL;
}

// Returns the elements of an integer constant, or nothing if the value is not a constant.
std::optional<Integers> IndicesOf(const Ort::ConstValueInfo& value) {
  if (!value.IsConstantInitializer()) return std::nullopt;
  const Ort::ConstValue constant = ConstantOf(value);
  const auto info = constant.GetTensorTypeAndShapeInfo();
  const auto list = [&](const auto* first) {
    return Integers(first, first + info.GetElementCount());
  };
  return info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32
             ? list(constant.GetTensorData<int32_t>())
             : list(constant.GetTensorData<int64_t>());
}

// Returns whether a Slice may have a negative step and the largest integer as its end. ONNX Runtime
// then runs to the start of the axis, whereas ONNX's specification gives an empty result.
bool MayStepBackToLargestInteger(const std::vector<Ort::ConstValueInfo>& inputs) {
  constexpr size_t kEnds = 2;
  constexpr size_t kSteps = 4;
  if (inputs.size() <= kSteps || inputs[kSteps] == nullptr) return false;
  const std::optional<Integers> ends = IndicesOf(inputs[kEnds]);
  const std::optional<Integers> steps = IndicesOf(inputs[kSteps]);
  const auto largest = [](int64_t end) { return end >= std::numeric_limits<int32_t>::max(); };
  return (!ends || std::ranges::any_of(*ends, largest)) &&
         (!steps || std::ranges::any_of(*steps, [](int64_t step) { return step < 0; }));
}

// Returns whether a Resize may have scales that round to the input's own shape, as scales below 2
// do on a small image. ONNX Runtime then copies the image instead of interpolating.
bool MayScaleToSameShape(const std::vector<Ort::ConstValueInfo>& inputs) {
  // The scales are input 1 before opset 11, which put `roi` before them.
  const size_t at = inputs.size() == 2 ? 1 : 2;
  // A node that gives `sizes` has no scales to round.
  if (at >= inputs.size() || (inputs.size() > 3 && inputs[3] != nullptr) || inputs[at] == nullptr)
    return false;
  if (!inputs[at].IsConstantInitializer()) return true;
  const Ort::ConstValue constant = ConstantOf(inputs[at]);
  const std::span scales(constant.GetTensorData<float>(),
                         constant.GetTensorTypeAndShapeInfo().GetElementCount());
  if (scales.empty()) return false;
  const auto [least, most] = std::ranges::minmax(scales);
  return least >= 1 && most > 1 && most < 2;
}

// Returns why a convolution's or a pool's window may give other results, or "". `weights` is null
// for a pool.
std::string_view WindowDifference(const Ort::ConstNode& node, const Ort::ConstValueInfo& weights) {
  auto kernel = AttributeOf<Integers>(node, "kernel_shape");
  if (kernel.empty() && weights != nullptr) {
    const Integers shape = ShapeOf(weights);
    if (shape.size() > 2) kernel.assign(shape.begin() + 2, shape.end());
  }
  const auto strides = AttributeOf<Integers>(node, "strides");
  const auto dilations = AttributeOf<Integers>(node, "dilations");
  if (AttributeOf<std::string>(node, "auto_pad").starts_with("SAME")) {
    if (std::ranges::any_of(dilations, [](int64_t dilation) { return dilation > 1; }))
      return "ONNX Runtime's SAME padding ignores a dilation";
    for (size_t i = 0; i < strides.size(); ++i) {
      if (strides[i] > std::max<int64_t>(At(kernel, i, 1), 1))
        return "ONNX Runtime's SAME padding is negative where a stride exceeds the kernel";
    }
    return "";
  }
  if (weights != nullptr) return "";
  const auto pads = AttributeOf<Integers>(node, "pads");
  const Integers image = ShapeOf(node.GetInputs()[0]);
  for (size_t i = 0; i < kernel.size(); ++i) {
    // The arithmetic is in doubles, since a model's numbers could overflow an integer.
    const auto at = [](const Integers& list, size_t index, int64_t least) {
      return static_cast<double>(std::max(At(list, index, least), least));
    };
    if ((at(kernel, i, 1) - 1) * at(dilations, i, 1) >=
        at(image, i + 2, 1) + at(pads, i, 0) + at(pads, i + kernel.size(), 0))
      return "its window may be larger than its image, which only ONNX Runtime allows";
  }
  return "";
}

}  // namespace

std::string_view Difference(const Ort::ConstNode& node) {
  const std::string op = node.GetOperatorType();
  const std::vector<Ort::ConstValueInfo> inputs = node.GetInputs();
  // A seed may be set for the whole process, so even a node without one may be expected to repeat
  // ONNX Runtime's values. Dropout's third input can turn on its randomness in any run.
  if (op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial" ||
      (op == "Dropout" && inputs.size() > 2))
    return "its random values would not be ONNX Runtime's";
  if (op == "Slice" && MayStepBackToLargestInteger(inputs))
    return "it may step backwards to the largest integer";
  if (op.starts_with("Cast") && IsInteger(node.GetOutputs()[0]) && !IsInteger(inputs[0]) &&
      !IsBool(inputs[0]))
    return "ONNX does not say which integer a float becomes if it is out of range";
  if ((op == "Resize" || op == "Upsample") && IsInteger(inputs[0]) &&
      AttributeOf<std::string>(node, "mode", "nearest") != "nearest")
    return "ONNX does not say how interpolated integers are rounded";
  if ((op == "Resize" || op == "Upsample") && MayScaleToSameShape(inputs))
    return "ONNX Runtime ignores scales that leave the shape as it is";
  if ((op == "Pow" || op.starts_with("ReduceLog")) && IsInteger(inputs[0]))
    return "ONNX Runtime computes it in floats, whose range the integers may lack";
  if (op == "Conv" || op == "ConvInteger" || op == "ConvTranspose")
    return WindowDifference(node, inputs.at(1));
  if (op == "QLinearConv") return WindowDifference(node, inputs.at(3));
  if (op == "MaxPool" || op == "AveragePool" || op == "LpPool")
    return WindowDifference(node, Ort::ConstValueInfo());
  return "";
}

}  // namespace oarlock::ort
