// Adding the plugin must not change a model's results. Oarlock follows ONNX's specification, so it
// does not claim nodes on which ONNX Runtime departs from the specification, or fills a gap in it
// in another way.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_DIFFERENCES_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_DIFFERENCES_H_

#include <onnxruntime_cxx_api.h>

#include <string_view>

namespace oarlock::ort {

// Returns why Oarlock and ONNX Runtime could give different results for some input of the node, or
// "" if they cannot. The node must have only tensors as inputs and outputs.
std::string_view Difference(const Ort::ConstNode& node);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_DIFFERENCES_H_
