// Declares how the commands obtain a model's inputs: from .npy files, or from a seeded generator.

#ifndef OARLOCK_TOOLS_CLI_INPUTS_H_
#define OARLOCK_TOOLS_CLI_INPUTS_H_

#include <cstdint>
#include <filesystem>
#include <ostream>
#include <set>
#include <string>
#include <vector>

#include "oarlock/framework/graph/program.h"

namespace oarlock::cli {

// What the command line says about a model's inputs.
struct InputRequest {
  std::vector<std::string> arguments;  // Each is NAME=FILE, or a .npz file of named arrays.
  std::string shapes;                  // This is the value of --shapes.
  // If this is false, an input with neither a file nor a default value is an error.
  bool may_seed = true;
  int64_t max_tensor_bytes = 0;
};

// Returns a tensor for each of `specs`. An input with a file is read from it, and the path is added
// to `read`. Otherwise an input with a default value is left undefined, so that the session uses
// the default. Any other input gets seeded values, and a line in `notes` says so.
std::vector<Tensor> GatherInputs(const std::vector<InputSpec>& specs, const InputRequest& request,
                                 std::set<std::filesystem::path>& read, std::ostream& notes);

// Returns a reproducible tensor of floats in [-1, 1), of bools, or of 8- or 16-bit integers from 1
// to 4. Wider integers are all 1: they are mostly indices, masks or lengths, for which 1 is valid.
Tensor SeededTensor(const TensorType& type, uint32_t seed);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_INPUTS_H_
