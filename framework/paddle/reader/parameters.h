// Reads a .pdiparams file.

#ifndef OARLOCK_FRAMEWORK_PADDLE_READER_PARAMETERS_H_
#define OARLOCK_FRAMEWORK_PADDLE_READER_PARAMETERS_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "oarlock/framework/paddle/reader/program_desc.h"

namespace oarlock::internal::paddle {

// Returns the tensors of the declared parameters, by their variables. Throws unless the file has
// just those.
std::map<std::string, Tensor> ReadParameters(const std::filesystem::path& path,
                                             std::vector<Declaration> declared,
                                             int64_t max_tensor_bytes);

}  // namespace oarlock::internal::paddle

#endif  // OARLOCK_FRAMEWORK_PADDLE_READER_PARAMETERS_H_
