// Reads .npz files with miniz.

#include "oarlock/tools/cli/npz.h"

#include <absl/strings/strip.h>
#include <miniz/miniz.h>
#include <algorithm>
#include <istream>
#include <streambuf>
#include <utility>

#include "oarlock/platform/file.h"
#include "oarlock/platform/file_formats.h"
#include "oarlock/tools/cli/npy.h"

namespace oarlock::cli {
namespace {

// Inflates one member as it is read, so that its header is checked before its elements take memory.
class MemberBuffer : public std::streambuf {
 public:
  MemberBuffer(mz_zip_archive& zip, mz_uint index)
      : member_(mz_zip_reader_extract_iter_new(&zip, index, 0)) {
    OARLOCK_ENFORCE(member_ != nullptr, mz_zip_get_error_string(mz_zip_get_last_error(&zip)));
  }
  ~MemberBuffer() override { Close(); }

  // Returns whether the whole member was read, and had the right checksum.
  bool Close() {
    return member_ != nullptr &&
           mz_zip_reader_extract_iter_free(std::exchange(member_, nullptr)) != 0;
  }

 private:
  std::streamsize xsgetn(char* into, std::streamsize count) override {
    return static_cast<std::streamsize>(mz_zip_reader_extract_iter_read(member_, into, count));
  }

  mz_zip_reader_extract_iter_state* member_;
};

}  // namespace

struct NpzFile::Archive {
  ~Archive() { mz_zip_reader_end(&zip); }

  std::string name;
  mz_zip_archive zip{};
};

NpzFile::NpzFile(const std::filesystem::path& path) : archive_(std::make_unique<Archive>()) {
  archive_->name = internal::Printable(path.string());
  internal::InputFile file = internal::OpenFile(path);
  mz_zip_archive& zip = archive_->zip;
  try {
    OARLOCK_ENFORCE(file.size.has_value(), "a .npz file cannot be read from a pipe");
    const std::string head = internal::ReadUpTo(file.stream, 4096);
    internal::RefuseLfsPointer(head);
    if (!head.starts_with("PK")) internal::RefuseOtherFormat(head, "a .npz file");
    OARLOCK_ENFORCE(mz_zip_reader_init_file(&zip, path.c_str(), 0) != 0,
                    "not a .npz file, or cut off or damaged");
    for (mz_uint i = 0; i < mz_zip_reader_get_num_files(&zip); ++i) {
      std::string name(mz_zip_reader_get_filename(&zip, i, nullptr, 0), '\0');
      mz_zip_reader_get_filename(&zip, i, name.data(), name.size());
      if (!name.empty()) name.pop_back();  // This is the zero at its end.
      if (!name.ends_with(".npy") && i == 0) internal::RefuseOtherFormat(head, "a .npz file");
      names_.emplace_back(absl::StripSuffix(name, ".npy"));
    }
  } catch (const Error& error) {
    Fail(error.code(), archive_->name, ": ", error.what());
  }
}

NpzFile::~NpzFile() = default;

Tensor NpzFile::Read(size_t index, int64_t max_tensor_bytes) {
  try {
    mz_zip_archive_file_stat member;
    OARLOCK_ENFORCE(mz_zip_reader_file_stat(&archive_->zip, index, &member) != 0, "it is damaged");
    MemberBuffer buffer(archive_->zip, index);
    std::istream stream(&buffer);
    Tensor tensor =
        ParseNpy(stream, std::min<uint64_t>(member.m_uncomp_size, INT64_MAX), max_tensor_bytes);
    OARLOCK_ENFORCE(buffer.Close(), "its checksum is wrong");
    return tensor;
  } catch (const Error& error) {
    Fail(error.code() == ErrorCode::kOutOfMemory ? error.code() : ErrorCode::kInvalidArgument,
         archive_->name, ": array ", internal::Quoted(names_[index]), ": ", error.what());
  }
}

}  // namespace oarlock::cli
