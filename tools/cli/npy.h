// numpy's .npy files.

#ifndef OARLOCK_TOOLS_CLI_NPY_H_
#define OARLOCK_TOOLS_CLI_NPY_H_

#include <cstdint>
#include <filesystem>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::cli {

// Any header version and byte order. Fortran order becomes the tensor's layout.
Tensor ReadNpy(const std::filesystem::path& path, int64_t max_tensor_bytes);

// The file appears whole or not at all. bf16, which numpy lacks, is written as f32.
void WriteNpy(const std::filesystem::path& path, const Tensor& row_major);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_NPY_H_
