// Turns a ProgramDesc into the GraphDef that the ONNX importer makes too.

#ifndef OARLOCK_FRAMEWORK_PADDLE_GRAPH_H_
#define OARLOCK_FRAMEWORK_PADDLE_GRAPH_H_

#include <map>
#include <string>

#include "oarlock/framework/onnx/reader/model.h"
#include "oarlock/framework/paddle/reader/program_desc.h"

namespace oarlock::internal::paddle {

struct ModelGraph {
  std::vector<InputSpec> inputs;
  // Its inputs are the model's, and then its parameters, in the ProgramDesc's order. Its outputs
  // are in that order too.
  std::shared_ptr<const GraphDef> graph;
};

// Throws kUnsupported with a list of everything that the program needs and Oarlock lacks.
ModelGraph GraphOf(const ProgramDesc& program);

}  // namespace oarlock::internal::paddle

#endif  // OARLOCK_FRAMEWORK_PADDLE_GRAPH_H_
