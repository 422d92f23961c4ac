// Implements the helpers for ONNX Runtime's values.

#include "oarlock/tools/hosts/onnxruntime/values.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <stdexcept>

namespace oarlock::ort {

std::optional<DLDataType> DlpackType(ONNXTensorElementDataType type) {
  using Proto = onnx::TensorProto;
  static const std::map<int, DLDataType> kTypes = {
      {Proto::FLOAT16, {kDLFloat, 16, 1}}, {Proto::FLOAT, {kDLFloat, 32, 1}},
      {Proto::DOUBLE, {kDLFloat, 64, 1}},  {Proto::BFLOAT16, {kDLBfloat, 16, 1}},
      {Proto::BOOL, {kDLBool, 8, 1}},      {Proto::INT8, {kDLInt, 8, 1}},
      {Proto::INT16, {kDLInt, 16, 1}},     {Proto::INT32, {kDLInt, 32, 1}},
      {Proto::INT64, {kDLInt, 64, 1}},     {Proto::UINT8, {kDLUInt, 8, 1}},
      {Proto::UINT16, {kDLUInt, 16, 1}},   {Proto::UINT32, {kDLUInt, 32, 1}},
      {Proto::UINT64, {kDLUInt, 64, 1}}};
  const auto found = kTypes.find(type);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

Ort::ConstTensorTypeAndShapeInfo TensorInfo(const Ort::ConstValueInfo& value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR ||
      !DlpackType(type.GetTensorTypeAndShapeInfo().GetElementType()))
    throw std::runtime_error(value.GetName() + " is not a tensor of a type that Oarlock has");
  return type.GetTensorTypeAndShapeInfo();
}

std::vector<int64_t> ShapeOf(const Ort::ConstValueInfo& value) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR) return {};
  const auto info = type.GetTensorTypeAndShapeInfo();
  return info.HasShape() ? info.GetShape() : std::vector<int64_t>();
}

Ort::ConstValue ConstantOf(const Ort::ConstValueInfo& value) {
  Ort::ConstValue constant{nullptr};
  Ort::ThrowOnError(value.GetInitializer(constant));
  return constant;
}

Values ReadBy(const Ort::ConstNode& node) {
  Values values = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  std::erase_if(values, [](const Ort::ConstValueInfo& value) { return value == nullptr; });
  return values;
}

Values WrittenBy(const Ort::ConstNode& node) {
  Values values = node.GetOutputs();
  std::erase_if(values, [](const Ort::ConstValueInfo& value) { return value == nullptr; });
  return values;
}

DLTensor ViewOf(const Ort::ConstValue& value, std::vector<int64_t>& shape) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  shape = info.GetShape();
  return {const_cast<void*>(value.GetTensorRawData()),
          {kDLCPU, 0},
          static_cast<int32_t>(shape.size()),
          DlpackType(info.GetElementType()).value_or(DLDataType()),
          shape.data()};
}

}  // namespace oarlock::ort
