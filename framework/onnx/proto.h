// From files to protos, and from protos to tensors.

#ifndef OARLOCK_FRAMEWORK_ONNX_PROTO_H_
#define OARLOCK_FRAMEWORK_ONNX_PROTO_H_

#include <onnx/onnx_pb.h>

#include <filesystem>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::internal {

onnx::ModelProto ReadModel(const std::filesystem::path& path);

// Throws kUnsupported for a type that has no dtype.
DType DTypeOfOnnx(int64_t element_type);

// Takes the proto's data. External data must lie within `folder`.
Tensor TakeTensor(onnx::TensorProto& proto, const std::filesystem::path& folder);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_PROTO_H_
