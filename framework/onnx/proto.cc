#include "oarlock/framework/onnx/proto.h"

#include <onnx/defs/parser.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <memory>
#include <string>

#include "oarlock/platform/file.h"

namespace oarlock::internal {
namespace {

namespace fs = std::filesystem;

// ONNX's text parser recurses once for each open bracket.
constexpr int kMaxNesting = 100;

void CheckNesting(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '#') {
      i = std::min(text.find('\n', i), text.size());
    } else if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (c == '(' || c == '{' || c == '[') {
      OARLOCK_ENFORCE(++depth <= kMaxNesting, "brackets nest deeper than ", kMaxNesting);
    } else if (c == ')' || c == '}' || c == ']') {
      depth = std::max(depth - 1, 0);
    }
  }
}

onnx::ModelProto ParseText(const std::string& text) {
  OARLOCK_ENFORCE(text.find('\0') == std::string::npos, "the text holds a zero byte");
  CheckNesting(text);
  onnx::ModelProto model;
  std::string fault;
  try {
    const auto status = onnx::OnnxParser::Parse(model, text.c_str());
    if (!status.IsOK()) fault = status.ErrorMessage();
  } catch (const std::exception& error) {
    fault = StrCat("a number cannot be read (", error.what(), ")");
  }
  std::ranges::replace(fault, '\n', ' ');
  OARLOCK_ENFORCE(fault.empty(), "not valid ONNX text: ", Printable(fault.substr(0, 400)));
  return model;
}

int64_t ParseSize(const std::string& text) {
  int64_t value = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  OARLOCK_ENFORCE(error == std::errc() && end == text.data() + text.size() && value >= 0,
                  "its external data has the offset or length ", Quoted(text));
  return value;
}

Tensor ReadExternal(const onnx::TensorProto& proto, const TensorType& type,
                    const fs::path& folder) {
  const int64_t bytes = NumElements(type.dims) * SizeOf(type.dtype);
  fs::path location;
  int64_t offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = ParseSize(entry.value());
    OARLOCK_ENFORCE(entry.key() != "length" || ParseSize(entry.value()) == bytes, type, " takes ",
                    bytes, " bytes, but its external data has ", entry.value());
  }
  // By name, so that a download cache's links to its blobs still work.
  location = location.lexically_normal();
  OARLOCK_ENFORCE(!location.empty() && location.is_relative() && *location.begin() != "..",
                  "its external data ", Quoted(location.string()),
                  " is outside the model's folder");
  InputFile file = OpenFile(folder / location);
  OARLOCK_ENFORCE(offset <= file.size && bytes <= file.size - offset, "its external data ",
                  Quoted(location.string()), " is cut off");
  Tensor tensor = Tensor::Empty(type.dtype, type.dims);
  file.stream.seekg(offset);
  file.Read(tensor.mutable_raw(), bytes);
  return tensor;
}

// Narrow types are stored one to a wider number. On a little-endian CPU they are its first bytes.
template <class Field>
Tensor FromField(const Field& field, const TensorType& type) {
  OARLOCK_ENFORCE(field.size() == NumElements(type.dims), type, " needs ", NumElements(type.dims),
                  " values, but has ", field.size());
  Tensor tensor = Tensor::Empty(type.dtype, type.dims);
  const int64_t size = SizeOf(type.dtype);
  for (int i = 0; i < field.size(); ++i)
    std::memcpy(tensor.mutable_raw() + i * size, &field[i], size);
  return tensor;
}

}  // namespace

onnx::ModelProto ReadModel(const fs::path& path) {
  InputFile file = OpenFile(path);
  OARLOCK_ENFORCE(file.size > 0, "the file is empty");
  OARLOCK_ENFORCE(file.size < int64_t{1} << 31, "the file is past ONNX's limit of 2 GiB");
  std::string bytes(file.size, '\0');
  file.Read(bytes.data(), file.size);
  OARLOCK_ENFORCE(!bytes.starts_with("version https://git-lfs"),
                  "the file is a Git LFS pointer, not the model: run 'git lfs pull'");
  OARLOCK_ENFORCE(!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff"),
                  "the file is UTF-16 text: save it as UTF-8");
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);

  // Text starts with its header or a comment. No protobuf message does.
  const size_t first = bytes.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && (bytes[first] == '<' || bytes[first] == '#')) {
    return ParseText(bytes);
  }
  onnx::ModelProto model;
  OARLOCK_ENFORCE(
      model.ParseFromString(bytes) && model.has_graph(),
      "not an ONNX model, or cut off or damaged. (Text starts with <ir_version: ...>.)");
  return model;
}

DType DTypeOfOnnx(int64_t element_type) {
  using Proto = onnx::TensorProto;
  static constexpr auto kTypes = std::to_array<std::pair<int64_t, DType>>({
      {Proto::FLOAT, DType::kF32},
      {Proto::DOUBLE, DType::kF64},
      {Proto::FLOAT16, DType::kF16},
      {Proto::BFLOAT16, DType::kBF16},
      {Proto::BOOL, DType::kBool},
      {Proto::INT8, DType::kI8},
      {Proto::UINT8, DType::kU8},
      {Proto::INT16, DType::kI16},
      {Proto::UINT16, DType::kU16},
      {Proto::INT32, DType::kI32},
      {Proto::UINT32, DType::kU32},
      {Proto::INT64, DType::kI64},
      {Proto::UINT64, DType::kU64},
  });
  for (const auto& [code, dtype] : kTypes) {
    if (code == element_type) return dtype;
  }
  const auto code = static_cast<int>(element_type);
  OARLOCK_ENFORCE(code == element_type && code != Proto::UNDEFINED && Proto::DataType_IsValid(code),
                  "element type ", element_type, " does not exist");
  Fail(ErrorCode::kUnsupported, "element type ", Proto::DataType_Name(code));
}

Tensor TakeTensor(onnx::TensorProto& proto, const fs::path& folder) {
  const TensorType type{DTypeOfOnnx(proto.data_type()),
                        Dims(proto.dims().begin(), proto.dims().end())};
  if (proto.data_location() == onnx::TensorProto::EXTERNAL)
    return ReadExternal(proto, type, folder);
  if (proto.has_raw_data()) {
    const std::shared_ptr<std::string> raw(proto.release_raw_data());
    const int64_t bytes = NumElements(type.dims) * SizeOf(type.dtype);
    OARLOCK_ENFORCE(std::ssize(*raw) == bytes, type, " takes ", bytes, " bytes, but has ",
                    raw->size());
    return Tensor::Borrow(raw->data(), type.dtype, type.dims, Layout::RowMajor(type.dims), raw);
  }
  switch (type.dtype) {
    case DType::kF32:
      return FromField(proto.float_data(), type);
    case DType::kF64:
      return FromField(proto.double_data(), type);
    case DType::kI64:
      return FromField(proto.int64_data(), type);
    case DType::kU32:
    case DType::kU64:
      return FromField(proto.uint64_data(), type);
    default:
      return FromField(proto.int32_data(), type);
  }
}

}  // namespace oarlock::internal
