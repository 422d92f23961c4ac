// Lists the nodes on which Oarlock and ONNX Runtime may disagree, as docs/hosts/onnxruntime.md
// does.

#include "oarlock/tools/hosts/onnxruntime/differences.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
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

bool IsHalf(const Ort::ConstValueInfo& value) {
  return TensorInfo(value).GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16;
}

bool Has(const Values& inputs, size_t i) { return i < inputs.size() && inputs[i] != nullptr; }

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
bool MayStepBackToLargestInteger(const Values& inputs) {
  constexpr size_t kEnds = 2;
  constexpr size_t kSteps = 4;
  if (!Has(inputs, kSteps)) return false;
  const std::optional<Integers> ends = IndicesOf(inputs[kEnds]);
  const std::optional<Integers> steps = IndicesOf(inputs[kSteps]);
  const auto largest = [](int64_t end) { return end >= std::numeric_limits<int32_t>::max(); };
  return (!ends || std::ranges::any_of(*ends, largest)) &&
         (!steps || std::ranges::any_of(*steps, [](int64_t step) { return step < 0; }));
}

// Returns a Resize's scale for each axis, or nothing if they are not known before it runs.
std::optional<std::vector<double>> ScalesOf(const Ort::ConstNode& node, bool has_sizes) {
  const Values inputs = node.GetInputs();
  std::vector<double> scales;
  if (has_sizes) {
    const Integers from = ShapeOf(inputs[0]);
    const Integers to = ShapeOf(node.GetOutputs()[0]);
    if (from.empty() || from.size() != to.size()) return std::nullopt;
    for (size_t i = 0; i < from.size(); ++i) {
      if (from[i] <= 0 || to[i] <= 0) return std::nullopt;
      scales.push_back(static_cast<double>(to[i]) / static_cast<double>(from[i]));
    }
    return scales;
  }
  // The scales are input 1 before opset 11, which put `roi` before them.
  const size_t at = inputs.size() == 2 ? 1 : 2;
  if (!Has(inputs, at) || !inputs[at].IsConstantInitializer()) return std::nullopt;
  const Ort::ConstValue constant = ConstantOf(inputs[at]);
  const auto* first = constant.GetTensorData<float>();
  scales.assign(first, first + constant.GetTensorTypeAndShapeInfo().GetElementCount());
  return scales.empty() ? std::nullopt : std::optional(scales);
}

std::string_view ResizeDifference(const Ort::ConstNode& node, const Values& inputs) {
  const bool has_sizes = Has(inputs, 3);
  const auto scales = ScalesOf(node, has_sizes);
  if (AttributeOf<std::string>(node, "mode", "nearest") == "nearest") {
    const auto is_exact = [](double scale) {
      return scale > 0 && (scale == std::floor(scale) || scale == std::exp2(std::ilogb(scale)));
    };
    const auto coordinates = AttributeOf<std::string>(node, "coordinate_transformation_mode");
    return scales && std::ranges::all_of(*scales, is_exact) &&
                   coordinates != "half_pixel_symmetric" && coordinates != "tf_crop_and_resize"
               ? ""
               : "ONNX Runtime's rounding of a coordinate may pick another pixel";
  }
  if (IsInteger(inputs[0])) return "ONNX does not say how interpolated integers are rounded";
  // A scale below 2 leaves a short axis as long as it was, and ONNX Runtime then copies that axis.
  const auto may_keep = [](double scale) { return scale > 1 && scale < 2; };
  return has_sizes || (scales && std::ranges::none_of(*scales, may_keep))
             ? ""
             : "ONNX Runtime ignores scales that leave the shape as it is";
}

// Returns whether the body of a Loop gives another condition than the one that it was given.
bool BodyMayStop(const Ort::ConstNode& loop) {
  const Ort::ConstGraph body = loop.GetSubgraphs().at(0).sub_graph;
  Ort::ConstValueInfo condition = body.GetOutputs().at(0);
  const Ort::ConstNode producer = condition.GetProducerNode().node;
  if (producer != nullptr && producer.GetOperatorType() == "Identity")
    condition = producer.GetInputs().at(0);
  return condition.GetName() != body.GetInputs().at(1).GetName();
}

bool IsFloatOne(const Ort::ConstValueInfo& value) {
  return value.IsConstantInitializer() &&
         TensorInfo(value).GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT &&
         ConstantOf(value).GetTensorTypeAndShapeInfo().GetElementCount() == 1 &&
         *ConstantOf(value).GetTensorData<float>() == 1;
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
  const Values inputs = node.GetInputs();
  if (std::ranges::any_of(ReadBy(node), IsHalf) || std::ranges::any_of(WrittenBy(node), IsHalf))
    return "ONNX Runtime keeps f32 between its ops on f16, and so overflows less";
  if (!node.GetDomain().empty()) return "";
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
  if (op == "Resize" || op == "Upsample") return ResizeDifference(node, inputs);
  if ((op == "LSTM" || op == "GRU" || op == "RNN") && Has(inputs, 4) &&
      (Has(inputs, 5) || Has(inputs, 6)))
    return "ONNX Runtime drops the initial state of a sequence of length 0";
  if (op == "Loop" && !Has(inputs, 1) && BodyMayStop(node))
    return "ONNX Runtime heeds the body's condition, although the loop has none";
  if (op == "Range" && !IsInteger(inputs[0]) && !IsFloatOne(inputs.at(2)))
    return "rounding decides how many elements it has";
  if (op == "TopK" && AttributeOf<int64_t>(node, "sorted", 1) == 0)
    return "ONNX does not say in which order it gives its values";
  if (op == "NonZero" && ShapeOf(inputs[0]).empty())
    return "ONNX Runtime takes a scalar for a vector";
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
