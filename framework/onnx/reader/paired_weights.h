// Finds the 4-bit weights that can stay as the file has them, with two in each byte.

#ifndef OARLOCK_FRAMEWORK_ONNX_READER_PAIRED_WEIGHTS_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_PAIRED_WEIGHTS_H_

#include <onnx/onnx_pb.h>
#include <string>
#include <unordered_set>

#include "oarlock/framework/core/tensor.h"
#include "oarlock/framework/onnx/reader/proto.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal {

// Returns the names of the graph's 4-bit initializers that have an even last dim, and are read only
// as input 0 of nodes for which `takes_pairs` holds. It first turns Constant nodes of 4-bit
// integers into initializers.
std::unordered_set<std::string> FindPairedWeights(
    onnx::GraphProto& graph, FunctionRef<bool(const onnx::NodeProto&)> takes_pairs);

// Decodes such an initializer as u8 or i8, with half of its last dim.
Tensor TakePairs(onnx::TensorProto& proto, const TensorSource& source);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_PAIRED_WEIGHTS_H_
