// Adding the plugin must not change a model's answers. Oarlock follows ONNX's text, so it leaves
// ONNX Runtime the nodes on which that departs from the text, or fills a gap in it another way.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_DIFFERENCES_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_DIFFERENCES_H_

#include <onnxruntime_cxx_api.h>

#include <string_view>

namespace oarlock::ort {

// Why the two could give different answers for some input of the node, or "". The node is of ONNX's
// domain, and its inputs and outputs are tensors.
std::string_view Difference(const Ort::ConstNode& node);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_DIFFERENCES_H_
