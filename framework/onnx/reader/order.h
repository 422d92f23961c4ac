// Sorts a graph's nodes, which a model may list in any order.

#ifndef OARLOCK_FRAMEWORK_ONNX_READER_ORDER_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_ORDER_H_

#include <vector>

#include "oarlock/framework/onnx/reader/model.h"

namespace oarlock::internal {

// Moves the nodes into `graph`, so that each comes after the nodes whose outputs it reads. The
// graph must already have its inputs, constants and outputs. This also fills in its captures, and
// clears the name of any unread output other than a node's first. Throws for a cycle, and for a
// name that is defined twice.
void SortTopologically(std::vector<NodeDef> nodes, GraphDef& graph);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_ORDER_H_
