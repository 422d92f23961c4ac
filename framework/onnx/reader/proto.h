// From files to protos, and from protos to tensors.
#ifndef OARLOCK_FRAMEWORK_ONNX_READER_PROTO_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_PROTO_H_

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <filesystem>
#include <istream>
#include <optional>

#include "oarlock/framework/core/tensor.h"
#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/onnx/reader/types.h"

namespace oarlock::internal {

// Reads to the end without seeking. A pipe has no size.
onnx::ModelProto ReadModel(std::istream& stream, std::optional<int64_t> size);

// Throws if graphs and functions lie this deep within each other.
void CheckNesting(int depth);

struct TensorSource {
  std::filesystem::path file;  // External data must lie within its folder.
  int64_t max_tensor_bytes = 1 << 20;
  ExternalFiles* files_read = nullptr;
};

// These take the proto's data, and give a constant.
Tensor TakeTensor(onnx::TensorProto& proto, const TensorSource& source);
Tensor TakeTensor(onnx::AttributeProto& proto, const TensorSource& source);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_PROTO_H_
