// Declares how the supported nodes of a graph are grouped for fusion.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PARTITION_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PARTITION_H_

#include <onnxruntime_cxx_api.h>

#include <vector>

namespace oarlock::ort {

using Nodes = std::vector<Ort::ConstNode>;

// Returns the largest sets of supported nodes such that no path leaves a set and comes back to it.
// `nodes` must be in topological order, and each set is too. A quantised op is never parted from
// its DequantizeLinear and QuantizeLinear nodes, since either engine would then run it in floats.
std::vector<Nodes> Partition(const Nodes& nodes, std::vector<bool> supported);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PARTITION_H_
