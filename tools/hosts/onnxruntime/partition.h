#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PARTITION_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PARTITION_H_

#include <onnxruntime_cxx_api.h>

#include <functional>
#include <vector>

namespace oarlock::ort {

// The largest sets of claimed nodes such that no path leaves a set and comes back to it. The nodes
// come in the order in which they can run.
std::vector<std::vector<const OrtNode*>> Partition(
    const std::vector<Ort::ConstNode>& nodes,
    const std::function<bool(const Ort::ConstNode&)>& claims);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PARTITION_H_
