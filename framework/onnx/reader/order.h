#ifndef OARLOCK_FRAMEWORK_ONNX_READER_ORDER_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_ORDER_H_

#include <vector>

#include "oarlock/framework/onnx/reader/model.h"

namespace oarlock::internal {

// Moves the nodes into a graph that has its inputs, constants and outputs, so that each comes after
// those that it reads. Fills in the graph's captures, and blanks the later outputs of a node if
// nothing reads them. Throws for a cycle, and for a name that is defined twice.
void Arrange(std::vector<NodeDef> nodes, GraphDef& graph);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_ORDER_H_
