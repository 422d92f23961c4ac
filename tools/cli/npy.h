// Declares the reader and the writer of numpy's .npy files.

#ifndef OARLOCK_TOOLS_CLI_NPY_H_
#define OARLOCK_TOOLS_CLI_NPY_H_

#include <cstdint>
#include <filesystem>
#include <istream>
#include <optional>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::cli {

// Reads a file of any header version and byte order. A file in Fortran order is not transposed: the
// tensor gets a column-major layout.
Tensor ReadNpy(const std::filesystem::path& path, int64_t max_tensor_bytes);

// Does the same for a stream, whose size is unset if it is a pipe.
Tensor ParseNpy(std::istream& stream, std::optional<int64_t> file_size, int64_t max_tensor_bytes);

// Writes the file atomically, as WriteFile does. numpy has neither bf16 nor the storage types, so
// those are written as f32.
void WriteNpy(const std::filesystem::path& path, const Tensor& row_major);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_NPY_H_
