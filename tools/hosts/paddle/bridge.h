// Calls Oarlock's ops on Paddle's tensors. Every function throws if Oarlock refuses the call.

#ifndef OARLOCK_TOOLS_HOSTS_PADDLE_BRIDGE_H_
#define OARLOCK_TOOLS_HOSTS_PADDLE_BRIDGE_H_

#include <paddle/phi/core/dense_tensor.h>

#include <string>
#include <vector>

#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::paddle_host {

using handles::Attributes;
using phi::DenseTensor;
using Shape = std::vector<int64_t>;

struct Call {
  std::string op;
  Attributes attributes;
  std::vector<const DenseTensor*> inputs;
};

// Returns the shapes of an op's results.
std::vector<Shape> Infer(const Call& call, std::vector<Shape> shapes, size_t outputs);

// The outputs must have their dims and their memory. One that is null is not wanted.
void Run(const Call& call, const std::vector<DenseTensor*>& outputs);

// Writes the gradient of input number `of`.
void Differentiate(const Call& call, const DenseTensor& upstream, size_t of, DenseTensor* gradient);

// Frees the packed copies of all weights.
void ForgetWeights();

}  // namespace oarlock::paddle_host

#endif  // OARLOCK_TOOLS_HOSTS_PADDLE_BRIDGE_H_
