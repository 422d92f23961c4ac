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

struct InputRequest {
  std::vector<std::string> arguments;  // Each is NAME=FILE.npy.
  std::string shapes;                  // The flag.
  bool may_seed = true;
  int64_t max_tensor_bytes = 0;
};

// A tensor for each of `specs`: from its file, which is added to `read`, or else undefined if it
// has a default, or else seeded, with a line to `notes` that says so.
std::vector<Tensor> GatherInputs(const std::vector<InputSpec>& specs, const InputRequest& request,
                                 std::set<std::filesystem::path>& read, std::ostream& notes);

// Floats in [-1, 1), bools, or narrow integers from 1 to 4. Wide ones are mostly indices, masks or
// lengths, for all of which 1 is valid.
Tensor SeededTensor(const TensorType& type, uint32_t seed);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_INPUTS_H_
