// Declares how the claimed nodes of a graph are grouped for fusion.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PARTITION_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PARTITION_H_

#include <onnxruntime_cxx_api.h>

#include <functional>
#include <vector>

namespace oarlock::ort {

// Returns the largest sets of claimed nodes such that no path leaves a set and comes back to it.
// `nodes` must be in topological order.
std::vector<std::vector<const OrtNode*>> Partition(
    const std::vector<Ort::ConstNode>& nodes,
    const std::function<bool(const Ort::ConstNode&)>& claims);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PARTITION_H_
