// Reads the files that hold one of ONNX's values, as its test data does.

#include <onnx/onnx_pb.h>
// This needs the macros of the header above.
#include <onnx/onnx-data.pb.h>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/onnx/reader/proto.h"
#include "oarlock/framework/onnx/reader/sequence_format.h"
#include "oarlock/platform/file.h"
#include "oarlock/platform/file_formats.h"

namespace oarlock::internal {
namespace {

std::vector<Tensor> ValueIn(onnx::TensorProto& proto, const InputSpec&,
                            const TensorSource& source) {
  const Tensor constant = TakeTensor(proto, source);
  return {constant.CopyTo(constant.layout())};
}

std::vector<Tensor> ValueIn(onnx::SequenceProto& proto, const InputSpec& spec,
                            const TensorSource& source) {
  std::vector<Tensor> tensors;
  for (onnx::TensorProto& tensor : *proto.mutable_tensor_values())
    tensors.push_back(TakeTensor(tensor, source));
  return SequenceOf(tensors.empty() ? spec.dtype : tensors[0].dtype(), tensors);
}

std::vector<Tensor> ValueIn(onnx::OptionalProto& proto, const InputSpec& spec,
                            const TensorSource& source) {
  OARLOCK_ENFORCE(spec.is_sequence ? !proto.has_tensor_value() : !proto.has_sequence_value(),
                  "the optional must hold a ", spec.is_sequence ? "sequence" : "tensor");
  if (proto.has_tensor_value()) return ValueIn(*proto.mutable_tensor_value(), spec, source);
  if (proto.has_sequence_value()) return ValueIn(*proto.mutable_sequence_value(), spec, source);
  if (spec.is_sequence) return {NoValue(spec.dtype), TableOfShapes({})};
  return {NoValue(spec.dtype)};
}

template <class Message>
std::vector<Tensor> ReadValue(std::istream& stream, const InputSpec& spec,
                              const TensorSource& source, std::string_view what) {
  Message proto;
  std::string head;
  const bool parsed = ReadMessage(stream, head, proto);
  // Protobuf takes nearly any message for any other, and sets aside the fields that do not fit.
  if (parsed && proto.unknown_fields().empty()) return ValueIn(proto, spec, source);
  RefuseOtherFormat(head, what);
  Fail(ErrorCode::kInvalidArgument, "not ", what, ", or cut off or damaged");
}

}  // namespace

std::vector<Tensor> ReadOnnxValue(const std::string& path, const InputSpec& spec,
                                  int64_t max_tensor_bytes) {
  InputFile file = OpenFile(path);
  const TensorSource source{path, max_tensor_bytes};
  try {
    if (spec.is_optional)
      return ReadValue<onnx::OptionalProto>(file.stream, spec, source, "an ONNX optional");
    if (spec.is_sequence)
      return ReadValue<onnx::SequenceProto>(file.stream, spec, source, "an ONNX sequence");
    return ReadValue<onnx::TensorProto>(file.stream, spec, source, "an ONNX tensor");
  } catch (const Error& error) {
    Fail(error.code(), Printable(path), ": ", error.what());
  }
}

}  // namespace oarlock::internal
