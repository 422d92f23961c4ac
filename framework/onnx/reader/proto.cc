// Implements the parsing of model and tensor files, and the decoding of tensor data, including
// external data.

#include "oarlock/framework/onnx/reader/proto.h"

#include <absl/strings/numbers.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <onnx/defs/parser.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <string>

#include "oarlock/framework/graph/lowering.h"
#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/onnx/reader/limits.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/file.h"
#include "oarlock/platform/file_formats.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal {
namespace {

namespace fs = std::filesystem;

// ONNX's text parser recurses once for each open bracket, so deeper nesting could overflow the
// stack.
constexpr int kMaxBrackets = 100;
// This much of a file is read first, to tell whether it is text or binary.
constexpr int64_t kHeadBytes = 4096;

using Proto = onnx::TensorProto;
// ONNX's library is older than these two.
constexpr int kFloat6E2M3 = 27;
constexpr int kFloat6E3M2 = 28;
// These are ONNX's element types, in the order of DType.
constexpr auto kElementTypes = std::to_array<int>(
    {Proto::FLOAT,          Proto::DOUBLE,       Proto::FLOAT16,        Proto::BFLOAT16,
     Proto::BOOL,           Proto::INT8,         Proto::UINT8,          Proto::INT16,
     Proto::UINT16,         Proto::INT32,        Proto::UINT32,         Proto::INT64,
     Proto::UINT64,         Proto::FLOAT8E4M3FN, Proto::FLOAT8E4M3FNUZ, Proto::FLOAT8E5M2,
     Proto::FLOAT8E5M2FNUZ, Proto::FLOAT8E8M0,   kFloat6E2M3,           kFloat6E3M2,
     Proto::FLOAT4E2M1,     Proto::INT4,         Proto::UINT4,          Proto::INT2,
     Proto::UINT2});

// Parses a message that consists of `head`, which has been read already, and the rest of the
// stream. Returns whether that succeeded. Protobuf itself stops reading at 2 GiB.
bool ParseBinary(std::string_view head, std::istream& rest,
                 google::protobuf::MessageLite& message) {
  namespace io = google::protobuf::io;
  io::ArrayInputStream first(head.data(), static_cast<int>(head.size()));
  io::IstreamInputStream second(&rest);
  const std::array<io::ZeroCopyInputStream*, 2> parts = {&first, &second};
  io::ConcatenatingInputStream whole(parts.data(), parts.size());
  const bool parsed = message.ParseFromZeroCopyStream(&whole);
  CheckFileSize(whole.ByteCount());
  return parsed && rest.eof();
}

// Throws if subgraphs nest too deeply.
void CheckGraphs(const onnx::GraphProto& graph, int depth) {
  CheckNesting(depth);
  for (const onnx::NodeProto& node : graph.node()) {
    for (const auto& attribute : node.attribute()) {
      if (attribute.has_g()) CheckGraphs(attribute.g(), depth + 1);
    }
  }
}

// Throws if brackets nest too deeply. Those in comments and strings do not count.
void CheckBrackets(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '#') {
      i = std::min(text.find('\n', i), text.size());
    } else if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    } else if (c == '(' || c == '{' || c == '[') {
      OARLOCK_ENFORCE(++depth <= kMaxBrackets, "brackets nest deeper than ", kMaxBrackets);
    } else if (c == ')' || c == '}' || c == ']') {
      depth = std::max(depth - 1, 0);
    }
  }
}

onnx::ModelProto ParseText(const std::string& text) {
  OARLOCK_ENFORCE(text.find('\0') == std::string::npos, "the text holds a zero byte");
  CheckBrackets(text);
  onnx::ModelProto model;
  std::string fault;
  try {
    const auto status = onnx::OnnxParser::Parse(model, text.c_str());
    if (!status.IsOK()) fault = status.ErrorMessage();
  } catch (const std::bad_alloc&) {
    FailOutOfMemory();
  } catch (const std::exception& error) {
    fault = StrCat("a number cannot be read (", error.what(), ")");
  }
  std::ranges::replace(fault, '\n', ' ');
  OARLOCK_ENFORCE(fault.empty(), "not valid ONNX text: ", Printable(fault.substr(0, 400)));
  return model;
}

// Parses the offset or the length of external data.
int64_t ParseSize(const std::string& text) {
  int64_t value = -1;
  OARLOCK_ENFORCE(absl::SimpleAtoi(text, &value) && value >= 0,
                  "its external data has the offset or length ", Quoted(text));
  return value;
}

// Returns whether `location` is relative and, with links followed, stays within the model's folder.
// A download cache makes both the model and its data links into one folder of blobs, so the folder
// of the model's link target counts too.
bool IsInModelFolder(const fs::path& model, const fs::path& location) {
  const auto real = [](const fs::path& path) {
    std::error_code ignored;  // Opening the file later reports any error.
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  const fs::path folder = model.parent_path() / ".";
  return location.is_relative() &&
         std::ranges::any_of(
             std::array{real(folder), real(model).parent_path()}, [&](const fs::path& base) {
               const fs::path within = real(folder / location).lexically_relative(base);
               return !within.empty() && *within.begin() != "..";
             });
}

// Reads a tensor whose data is in a file beside the model.
Tensor ReadExternal(const onnx::TensorProto& proto, const TensorType& type,
                    const TensorSource& source) {
  const fs::path& model = source.file;
  const int64_t bytes = NumElements(type.dims) * SizeOf(type.dtype);
  fs::path location;
  int64_t offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = ParseSize(entry.value());
    OARLOCK_ENFORCE(entry.key() != "length" || ParseSize(entry.value()) == bytes, type, " takes ",
                    bytes, " bytes, but its external data has ", entry.value());
  }
  OARLOCK_ENFORCE(!location.empty(), "its external data has no location");
  OARLOCK_ENFORCE(!model.empty(), "it has external data, so the model must be loaded by its path");
  const std::string what = "its external data " + Quoted(location.string());
  OARLOCK_ENFORCE(IsInModelFolder(model, location), what, " is outside the model's folder");
  const fs::path path = model.parent_path() / location;
  std::error_code ignored;  // OpenFile reports any error.
  OARLOCK_ENFORCE(!fs::is_fifo(path, ignored), what, " is a pipe, and must be a regular file");
  InputFile file = OpenFile(path);
  if (source.files_read != nullptr) source.files_read->insert(fs::absolute(path));
  // The size check below is not enough, because a small tensor fits within an LFS pointer's text.
  RefuseLfsPointer(ReadUpTo(file.stream, 64), what);
  const int64_t size = file.size.value_or(0);
  OARLOCK_ENFORCE(offset <= size && bytes <= size - offset, what, " is cut off");
  Tensor tensor = Tensor::Empty(type.dtype, type.dims);
  // Most of the time goes to faulting fresh pages in, which threads can share.
  constexpr int64_t kLeastBytesForAThread = 256 << 10;
  ParallelFor(bytes, kLeastBytesForAThread, [&](int64_t begin, int64_t end) {
    InputFile part = OpenFile(path);
    part.stream.seekg(offset + begin);
    part.Read(tensor.mutable_raw() + begin, end - begin);
  });
  return tensor;
}

// Copies a tensor's elements from a repeated field. ONNX stores each element of a narrow type in a
// wider number, whose first bytes it is on a little-endian CPU.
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

Tensor TakeBytes(onnx::TensorProto& proto, const TensorType& type, const TensorSource& source) {
  if (proto.data_location() == Proto::EXTERNAL) return ReadExternal(proto, type, source);
  if (proto.has_raw_data()) {
    const std::shared_ptr<std::string> raw(proto.release_raw_data());
    const int64_t bytes = NumElements(type.dims) * SizeOf(type.dtype);
    OARLOCK_ENFORCE(std::ssize(*raw) == bytes, type, " takes ", bytes, " bytes, but has ",
                    raw->size());
    return Tensor::Borrow(raw->data(), type.dtype, type.dims, Layout::RowMajor(type.dims), raw);
  }
  if (type.dtype == DType::kF32) return FromField(proto.float_data(), type);
  if (type.dtype == DType::kF64) return FromField(proto.double_data(), type);
  if (type.dtype == DType::kI64) return FromField(proto.int64_data(), type);
  if (type.dtype == DType::kU32 || type.dtype == DType::kU64)
    return FromField(proto.uint64_data(), type);
  return FromField(proto.int32_data(), type);
}

// Elements of under 8 bits are packed, with the lowest bits first. Here each gets a byte.
Tensor TakeData(onnx::TensorProto& proto, const TensorType& type, const TensorSource& source) {
  const int bits = BitsOf(type.dtype);
  // A list of numbers has one for each 6-bit float, but one for each byte of the other types.
  if (bits >= 8 || (bits == 6 && proto.int32_data_size() > 0))
    return TakeBytes(proto, type, source);
  const int64_t count = NumElements(type.dims);
  const Tensor packed = TakeBytes(proto, {DType::kU8, {CeilDiv(count * bits, 8)}}, source);
  Tensor values = Tensor::Empty(type.dtype, type.dims);
  for (int64_t i = 0; i < count; ++i) {
    const uint8_t* first = packed.raw<uint8_t>() + i * bits / 8;
    const int64_t shift = i * bits % 8;
    const int word = first[0] | (shift + bits > 8 ? first[1] << 8 : 0);
    values.mutable_raw<uint8_t>()[i] = word >> shift & ((1 << bits) - 1);
  }
  return values;
}

}  // namespace

bool ReadMessage(std::istream& stream, std::string& head, google::protobuf::MessageLite& message) {
  head = ReadUpTo(stream, kHeadBytes);
  RefuseLfsPointer(head);
  return ParseBinary(head, stream, message);
}

onnx::ModelProto ReadModel(std::istream& stream, std::optional<int64_t> size) {
  std::string head = ReadUpTo(stream, kHeadBytes);
  OARLOCK_ENFORCE(!head.empty(), "the file is empty");
  RefuseLfsPointer(head);
  RefuseOtherFormat(head, "an ONNX model");
  CheckFileSize(size.value_or(0));
  OARLOCK_ENFORCE(!head.starts_with("\xff\xfe") && !head.starts_with("\xfe\xff"),
                  "the file is UTF-16 text: save it as UTF-8");
  if (head.starts_with("\xef\xbb\xbf")) head.erase(0, 3);

  // A text model starts with its header or a comment, and a binary one never starts with either
  // character.
  const size_t first = head.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && (head[first] == '<' || head[first] == '#')) {
    std::string text = std::move(head);
    while (stream.good()) CheckFileSize(std::ssize(text += ReadUpTo(stream, 1 << 16)));
    OARLOCK_ENFORCE(stream.eof(), "the file is cut off");
    return ParseText(text);
  }
  onnx::ModelProto model;
  const bool parsed = ParseBinary(head, stream, model);
  // Check even a partly parsed model, because too deep a nesting may be why parsing failed.
  CheckGraphs(model.graph(), 0);
  OARLOCK_ENFORCE(
      parsed && model.has_graph(),
      "not an ONNX model, or cut off or damaged. (Text starts with <ir_version: ...>.)");
  return model;
}

DType DTypeOfOnnx(int64_t element_type) {
  const auto* found = std::ranges::find(kElementTypes, element_type);
  if (found != kElementTypes.end()) return static_cast<DType>(found - kElementTypes.begin());
  const auto code = static_cast<int>(element_type);
  OARLOCK_ENFORCE(code == element_type && code != Proto::UNDEFINED && Proto::DataType_IsValid(code),
                  "element type ", element_type, " does not exist");
  Fail(ErrorCode::kUnsupported, "element type ", Proto::DataType_Name(code));
}

int OnnxTypeOf(DType dtype) { return kElementTypes[static_cast<size_t>(dtype)]; }

Tensor TakeTensor(onnx::TensorProto& proto, const TensorSource& source) {
  const TensorType type{DTypeOfOnnx(proto.data_type()),
                        Dims(proto.dims().begin(), proto.dims().end())};
  // External data is checked against the size limit before it is read. Embedded data is in memory
  // already, so it is checked afterwards, which lets a wrong element count give its clearer error
  // first.
  if (proto.data_location() == Proto::EXTERNAL) CheckSize(type, source.max_tensor_bytes);
  Tensor tensor = TakeData(proto, type, source);
  CheckSize(type, source.max_tensor_bytes);
  NormalizeBools(tensor);
  return TensorAccess::AsEvictableConstant(std::move(tensor));
}

Tensor TakeTensor(onnx::SparseTensorProto& proto, const TensorSource& source) {
  const Tensor values = TakeTensor(*proto.mutable_values(), source);
  const Tensor indices = TakeTensor(*proto.mutable_indices(), source);
  const TensorType type{values.dtype(), Dims(proto.dims().begin(), proto.dims().end())};
  CheckSize(type, source.max_tensor_bytes);
  // An index is a place in the flattened tensor, or a row of coordinates.
  const Dims axes = indices.dims().size() == 1 ? Dims{NumElements(type.dims)} : type.dims;
  OARLOCK_ENFORCE(indices.dtype() == DType::kI64 && indices.size() == values.size() * axes.size(),
                  "its indices do not fit its values");
  Tensor dense = Tensor::Empty(type.dtype, type.dims);
  const int64_t size = SizeOf(type.dtype);
  std::fill_n(dense.mutable_raw(), dense.size() * size, std::byte{0});
  const auto* index = indices.raw<int64_t>();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t place = 0;
    for (const int64_t dim : axes) {
      OARLOCK_ENFORCE(*index >= 0 && *index < dim, "its index ", *index, " is out of range");
      place = place * dim + *index++;
    }
    std::copy_n(values.raw() + i * size, size, dense.mutable_raw() + place * size);
  }
  return TensorAccess::AsEvictableConstant(std::move(dense));
}

Tensor TakeTensor(onnx::AttributeProto& proto, const TensorSource& source) {
  const auto list = [](const auto& field, DType dtype) {
    return FromField(field, {dtype, {field.size()}}).AsConstant();
  };
  switch (proto.type()) {
    case onnx::AttributeProto::TENSOR:
      return TakeTensor(*proto.mutable_t(), source);
    case onnx::AttributeProto::SPARSE_TENSOR:
      return TakeTensor(*proto.mutable_sparse_tensor(), source);
    case onnx::AttributeProto::FLOAT:
      return Tensor::FromVector<float>({}, {proto.f()}).AsConstant();
    case onnx::AttributeProto::INT:
      return Tensor::FromVector<int64_t>({}, {proto.i()}).AsConstant();
    case onnx::AttributeProto::FLOATS:
      return list(proto.floats(), DType::kF32);
    case onnx::AttributeProto::INTS:
      return list(proto.ints(), DType::kI64);
    default:
      Fail(ErrorCode::kUnsupported, Printable(proto.name()));
  }
}

}  // namespace oarlock::internal
