// From protos to the structs of model.h.
#ifndef OARLOCK_FRAMEWORK_ONNX_READER_READER_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_READER_H_

#include <onnx/onnx_pb.h>

#include <memory>
#include <vector>

#include "oarlock/framework/graph/program.h"
#include "oarlock/framework/onnx/reader/model.h"
#include "oarlock/framework/onnx/reader/proto.h"

namespace oarlock::internal {

struct ModelDef {
  std::vector<InputSpec> inputs;  // Those with a default come last.
  std::shared_ptr<const GraphDef> graph;
  std::vector<InputSpec> outputs;  // Those that are declared as tensors that Oarlock has.
};

// Takes the model's data. Throws kUnsupported with a list of all that is missing.
ModelDef ReadDefinition(onnx::ModelProto& model, const TensorSource& source);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_READER_H_
