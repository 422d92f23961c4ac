// Parses files into ONNX's protobuf messages, and decodes the tensors in those messages.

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

// Parses a binary or text model. It reads the stream to its end without seeking, so the stream may
// be a pipe, for which `size` is unset.
onnx::ModelProto ReadModel(std::istream& stream, std::optional<int64_t> size);

// What decoding a tensor needs to know about the model that holds it.
struct TensorSource {
  std::filesystem::path file;  // External data must lie within the folder of this file.
  int64_t max_tensor_bytes = 0;
  ExternalFiles* files_read = nullptr;  // If set, it collects the external files that are read.
};

// These decode a constant tensor. To save a copy, they may move the data out of `proto`. The
// attribute may hold a tensor, a number or a list of numbers.
Tensor TakeTensor(onnx::TensorProto& proto, const TensorSource& source);
Tensor TakeTensor(onnx::SparseTensorProto& proto, const TensorSource& source);
Tensor TakeTensor(onnx::AttributeProto& proto, const TensorSource& source);

// Parses any other binary message, and returns whether that succeeded. `head` gets the start of the
// file.
bool ReadMessage(std::istream& stream, std::string& head, google::protobuf::MessageLite& message);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_PROTO_H_
