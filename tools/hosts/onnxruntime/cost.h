// Estimates whether a part of a graph is worth taking from ONNX Runtime.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COST_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COST_H_

#include <onnxruntime_cxx_api.h>

#include <vector>

namespace oarlock::ort {

// Returns whether Oarlock should save more time on these nodes than it costs to pass values to and
// from them.
bool IsWorthACut(const std::vector<Ort::ConstNode>& nodes);

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COST_H_
