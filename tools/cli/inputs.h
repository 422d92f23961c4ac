#ifndef OARLOCK_TOOLS_CLI_INPUTS_H_
#define OARLOCK_TOOLS_CLI_INPUTS_H_

#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "oarlock/framework/graph/program.h"

namespace oarlock::cli {

// A tensor for each of `specs`: from the NAME=FILE.npy `arguments`, or else undefined if it has a
// default, or else seeded, with a line to `notes` that says so. `shapes` is the flag.
std::vector<Tensor> GatherInputs(const std::vector<InputSpec>& specs,
                                 const std::vector<std::string>& arguments,
                                 const std::string& shapes, int64_t max_tensor_bytes,
                                 std::ostream& notes);

// Floats in [-1, 1), bools, or narrow integers from 1 to 4. Wide ones are mostly indices, masks or
// lengths, for all of which 1 is valid.
Tensor SeededTensor(const TensorType& type, uint32_t seed);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_INPUTS_H_
