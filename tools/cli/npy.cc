// Reads and writes .npy files, which have this format:
//
//   "\x93NUMPY" | major | minor | header size | header | elements
//
// The header size is little-endian, and takes 2 bytes in version 1 and 4 bytes in versions 2 and 3.
// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.

#include "oarlock/tools/cli/npy.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <string>

#include "oarlock/framework/graph/builder.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/file.h"
#include "oarlock/platform/file_formats.h"
#include "oarlock/tools/cli/output_file.h"

namespace oarlock::cli {
namespace {

using internal::Quoted;
using internal::StrCat;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kMaxHeader = 1 << 16;

// Returns numpy's code for a dtype without the byte order, such as "f4". bf16 and the storage types
// have none, and give "".
std::string TypeCode(DType dtype) {
  if (dtype == DType::kBool) return "b1";
  return dtype == DType::kBF16 || internal::IsStorageType(dtype)
             ? ""
             : StrCat(ToString(dtype).substr(0, 1), SizeOf(dtype));
}

// Returns the rest of the header, starting at the value of `key`.
std::string_view HeaderValue(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of(" \t", header.find(':', header.find(key)) + 1);
  OARLOCK_ENFORCE(
      header.find(key) != std::string_view::npos && start != 0 && start != std::string_view::npos,
      "the header has no '", key, "'");
  return header.substr(start);
}

// Parses the Python tuple at the start of `text`.
Dims ParseShape(std::string_view text) {
  const size_t close = text.find(')');
  OARLOCK_ENFORCE(text.starts_with('(') && close != std::string_view::npos,
                  "the header's shape is damaged");
  Dims dims;
  for (const std::string& item : internal::SplitText(text.substr(1, close - 1), ',')) {
    int64_t dim = 0;
    // Files that Python 2 wrote may have an L after each dim, and numpy still reads them.
    OARLOCK_ENFORCE(absl::SimpleAtoi(absl::StripSuffix(item, "L"), &dim),
                    "the header's shape has the dim ", Quoted(item));
    dims.push_back(dim);
  }
  return dims;
}

}  // namespace

Tensor ParseNpy(std::istream& stream, std::optional<int64_t> file_size, int64_t max_tensor_bytes) {
  const auto read = [&](void* into, int64_t bytes) {
    OARLOCK_ENFORCE(stream.read(static_cast<char*>(into), bytes).good(), "the file is cut off");
  };
  const std::string start = internal::ReadUpTo(stream, kMagic.size() + 2);
  OARLOCK_ENFORCE(!start.empty(), "the file is empty");
  if (!start.starts_with(kMagic)) {
    const std::string head = start + internal::ReadUpTo(stream, 4096);
    internal::RefuseLfsPointer(head);
    internal::RefuseOtherFormat(head, "a .npy file");
    Fail(ErrorCode::kInvalidArgument, "not a .npy file");
  }
  OARLOCK_ENFORCE(stream.good(), "the file is cut off");
  const int version = static_cast<unsigned char>(start[6]);
  OARLOCK_ENFORCE(version >= 1 && version <= 3, ".npy version ", version, " does not exist");
  uint32_t header_size = 0;
  read(&header_size, version == 1 ? 2 : 4);
  OARLOCK_ENFORCE(header_size <= kMaxHeader, "the header is longer than ", kMaxHeader, " bytes");
  std::string header(header_size, '\0');
  read(header.data(), header_size);

  std::string_view descr = HeaderValue(header, "descr");
  descr = descr.substr(1, descr.find(descr[0], 1) - 1);
  const std::vector<DType> dtypes = internal::AllDTypes();
  const auto dtype = std::ranges::find_if(dtypes, [&](DType candidate) {
    return descr.size() > 1 && descr.find_first_of("<>|=") == 0 &&
           descr.substr(1) == TypeCode(candidate);
  });
  OARLOCK_ENFORCE(dtype != dtypes.end(), "dtype ", Quoted(descr.substr(0, 20)),
                  " is not a float, an integer or bool");
  const std::string_view fortran = HeaderValue(header, "fortran_order");
  OARLOCK_ENFORCE(fortran.starts_with("True") || fortran.starts_with("False"),
                  "the header's fortran_order is damaged");

  const TensorType type{*dtype, ParseShape(HeaderValue(header, "shape"))};
  const int64_t size = SizeOf(type.dtype);
  const int64_t bytes = NumElements(type.dims) * size;
  // A file's size is checked before the tensor is allocated. A pipe has no size to check.
  if (file_size) {
    const int64_t left = *file_size - std::ssize(start) - (version == 1 ? 2 : 4) - header_size;
    OARLOCK_ENFORCE(left == bytes, type, " takes ", bytes, " bytes, but the file has ", left,
                    left < bytes ? ": it is cut off" : "");
  }
  internal::CheckSize(type, max_tensor_bytes);
  Dims order = Dims::Iota(type.rank());
  if (fortran.starts_with("True")) std::ranges::reverse(order);
  Tensor tensor = Tensor::Empty(type.dtype, type.dims, Layout::Ordered(type.dims, order));
  std::byte* data = tensor.mutable_raw();
  read(data, bytes);
  OARLOCK_ENFORCE(internal::ReadUpTo(stream, 1).empty(), type, " takes ", bytes,
                  " bytes, but the file has more");
  // Big-endian elements are swapped in place.
  for (int64_t i = 0; descr[0] == '>' && i < bytes; i += size)
    std::reverse(data + i, data + i + size);
  internal::NormalizeBools(tensor);
  return tensor;
}

Tensor ReadNpy(const std::filesystem::path& path, int64_t max_tensor_bytes) {
  internal::InputFile file = internal::OpenFile(path);
  try {
    return ParseNpy(file.stream, file.size, max_tensor_bytes);
  } catch (const Error& error) {
    Fail(error.code() == ErrorCode::kOutOfMemory ? error.code() : ErrorCode::kInvalidArgument,
         internal::Printable(path.string()), ": ", error.what());
  }
}

void WriteNpy(const std::filesystem::path& path, const Tensor& row_major) {
  const DType dtype = row_major.dtype();
  const Dims& dims = row_major.dims();
  if (TypeCode(dtype).empty()) {
    std::vector<float> wide(row_major.size());
    for (size_t i = 0; i < wide.size(); ++i) {
      wide[i] =
          static_cast<float>(internal::LoadAsDouble(dtype, row_major.raw() + i * SizeOf(dtype)));
    }
    return WriteNpy(path, Tensor::FromVector(dims, wide));
  }
  std::string header = StrCat("{'descr': '", SizeOf(dtype) == 1 ? "|" : "<", TypeCode(dtype),
                              "', 'fortran_order': False, 'shape': (", internal::Join(dims),
                              dims.size() == 1 ? "," : "", "), }");
  // The magic string, the version and the header's size take 10 bytes.
  constexpr int64_t kPrefix = 10;
  // The format pads the header with spaces and a newline, so that the elements are aligned.
  header.resize(internal::AlignUp(kPrefix + std::ssize(header) + 1) - kPrefix - 1, ' ');
  header += '\n';

  const std::string start = {'\1', '\0', static_cast<char>(header.size() % 256),
                             static_cast<char>(header.size() / 256)};
  WriteFile(path, {kMagic,
                   start,
                   header,
                   {row_major.raw<char>(), static_cast<size_t>(row_major.size() * SizeOf(dtype))}});
}

}  // namespace oarlock::cli
