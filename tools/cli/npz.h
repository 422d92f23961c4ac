// Reads numpy's .npz files, which are zip archives of .npy files.

#ifndef OARLOCK_TOOLS_CLI_NPZ_H_
#define OARLOCK_TOOLS_CLI_NPZ_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::cli {

class NpzFile {
 public:
  explicit NpzFile(const std::filesystem::path& path);
  ~NpzFile();

  // These are the names of the arrays, without ".npy".
  const std::vector<std::string>& names() const { return names_; }
  Tensor Read(size_t index, int64_t max_tensor_bytes);

 private:
  struct Archive;

  std::unique_ptr<Archive> archive_;
  std::vector<std::string> names_;
};

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_NPZ_H_
