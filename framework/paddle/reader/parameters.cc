// The file has no names. It holds the parameters in the order of theirs, and each as:
//
//   u32  a version, which is 0
//   u64  a count of tables of offsets, each a u64 size and so many bytes
//   u32  a version, which is 0
//   i32  a size, and then a TensorDesc message of so many bytes, with the dtype and the dims
//   the elements, row-major

#include "oarlock/framework/paddle/reader/parameters.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "oarlock/framework/graph/lowering.h"
#include "oarlock/framework/paddle/reader/dtypes.h"
#include "oarlock/framework/paddle/reader/message.h"
#include "oarlock/platform/file.h"
#include "oarlock/platform/file_formats.h"

namespace oarlock::internal::paddle {
namespace {

class ParameterFile {
 public:
  explicit ParameterFile(const std::filesystem::path& path)
      : file_(OpenFile(path)), left_(file_.size.value_or(0)) {
    OARLOCK_ENFORCE(file_.size.has_value(), "it must be a regular file");
    const std::string head = ReadUpTo(file_.stream, 4096);
    RefuseLfsPointer(head);
    // Weights may look like anything, so only a file that starts wrongly is compared with other
    // formats.
    if (!head.starts_with(std::string(4, '\0')))
      RefuseOtherFormat(head, "the parameters of an inference model");
    file_.stream.clear();
    file_.stream.seekg(0);
  }

  int64_t left() const { return left_; }

  TensorType ReadType() {
    const auto require_version = [&] {
      OARLOCK_ENFORCE(Number<uint32_t>() == 0, "it is damaged, or holds no parameters");
    };
    require_version();
    for (auto tables = Number<uint64_t>(); tables > 0; --tables)
      file_.stream.seekg(Take(Number<int64_t>()), std::ios::cur);
    require_version();
    const Message desc(ReadUpTo(file_.stream, Take(Number<int32_t>())));
    const std::string name = DTypeName(desc.Integer(1));
    const std::optional<DType> dtype = DTypeNamed(name);
    if (!dtype) Fail(ErrorCode::kUnsupported, "the dtype ", name);
    const std::vector<int64_t> dims = desc.Integers(2);
    return {*dtype, {dims.begin(), dims.end()}};
  }

  Tensor ReadElements(const TensorType& type) {
    const int64_t bytes = Take(NumElements(type.dims) * SizeOf(type.dtype));
    Tensor tensor = Tensor::Empty(type.dtype, type.dims);
    file_.Read(tensor.mutable_raw(), bytes);
    NormalizeBools(tensor);
    return TensorAccess::AsEvictableConstant(std::move(tensor));
  }

 private:
  int64_t Take(int64_t bytes) {
    OARLOCK_ENFORCE(bytes >= 0 && bytes <= left_, "it is cut off");
    left_ -= bytes;
    return bytes;
  }

  template <class T>
  T Number() {
    T number = 0;
    file_.Read(&number, Take(sizeof(T)));
    return number;
  }

  InputFile file_;
  int64_t left_;
};

bool Fits(const TensorType& type, const Declaration& declared) {
  const auto fits = [](int64_t dim, int64_t wanted) { return wanted < 0 || dim == wanted; };
  return DTypeNamed(declared.dtype) == type.dtype &&
         std::ranges::equal(type.dims, declared.dims, fits);
}

}  // namespace

std::map<std::string, Tensor> ReadParameters(const std::filesystem::path& path,
                                             std::vector<Declaration> declared,
                                             int64_t max_tensor_bytes) try {
  std::ranges::stable_sort(declared, {}, &Declaration::name);
  ParameterFile file(path);
  std::map<std::string, Tensor> tensors;
  Tensor last;
  std::optional<TensorType> next;
  for (size_t i = 0; i < declared.size(); ++i) {
    const Declaration& parameter = declared[i];
    if (i == 0 || parameter.name != declared[i - 1].name) {
      if (!next && file.left() > 0) next = file.ReadType();
      // A recurrent layer declares the state of its dropout, which nothing reads. Paddle may leave
      // it out of the file, or save it with other dims.
      const bool is_unread = parameter.name.find("dropout_state") != std::string::npos;
      if (is_unread && (!next || next->dtype != DType::kU8)) {
        last = Tensor::Empty(DType::kU8, {0}).AsConstant();
      } else {
        OARLOCK_ENFORCE(next.has_value(), "it ends before ", Quoted(parameter.name),
                        ", so it is cut off or from another model");
        const TensorType type = std::exchange(next, std::nullopt).value_or(TensorType());
        OARLOCK_ENFORCE(is_unread || Fits(type, parameter), "it is from another model: it has ",
                        type, " for ", Quoted(parameter.name), ", which must be ",
                        Printable(parameter.dtype), parameter.dims);
        CheckSize(type, max_tensor_bytes);
        last = file.ReadElements(type);
      }
    }
    tensors[parameter.variable] = last;
  }
  OARLOCK_ENFORCE(!next && file.left() == 0, "it is from another model: it has ", file.left(),
                  " bytes after the last parameter");
  return tensors;
} catch (const Error& error) {
  Fail(error.code(), "its parameters file ", Quoted(path.filename().string()), ": ", error.what());
}

}  // namespace oarlock::internal::paddle
