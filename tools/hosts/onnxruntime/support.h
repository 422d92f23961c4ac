// Tests whether Oarlock can stand in for ONNX Runtime on a node.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUPPORT_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUPPORT_H_

#include <onnxruntime_cxx_api.h>

#include <string>

#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::ort {

// Returns why Oarlock will not run the node, or "" if it can. A node with subgraphs counts as a
// whole. `graph` holds the node, or is one of its subgraphs.
std::string WhyUnsupported(const oarlock_context* context, const Ort::ConstGraph& graph,
                           const Ort::ConstNode& node);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_SUPPORT_H_
