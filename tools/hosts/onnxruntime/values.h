// Reads the types and the constants of ONNX Runtime's values.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_VALUES_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_VALUES_H_

#include <onnxruntime_cxx_api.h>

#include <optional>
#include <string>
#include <vector>

#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::ort {

using Values = std::vector<Ort::ConstValueInfo>;

// Returns DLPack's form of an element type, or nothing if Oarlock lacks the type.
std::optional<DLDataType> DlpackType(ONNXTensorElementDataType type);

// Throws unless the value is a tensor of a type that Oarlock has.
Ort::ConstTensorTypeAndShapeInfo TensorInfo(const Ort::ConstValueInfo& value);

// Returns the shape, with -1 for an unknown size. It is empty if the rank is unknown.
std::vector<int64_t> ShapeOf(const Ort::ConstValueInfo& value);

Ort::ConstValue ConstantOf(const Ort::ConstValueInfo& value);

// Returns all that a node reads, itself or in its subgraphs.
Values ReadBy(const Ort::ConstNode& node);

// Returns the outputs that a node does not leave out.
Values WrittenBy(const Ort::ConstNode& node);

// The result points into `value` and `shape`, which it fills.
DLTensor ViewOf(const Ort::ConstValue& value, std::vector<int64_t>& shape);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_VALUES_H_
