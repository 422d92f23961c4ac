// Checks a ModelProto, and translates it into the structs of model.h.

#ifndef OARLOCK_FRAMEWORK_ONNX_READER_READER_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_READER_H_

#include <onnx/onnx_pb.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/framework/graph/program.h"
#include "oarlock/framework/onnx/reader/model.h"
#include "oarlock/framework/onnx/reader/proto.h"

namespace oarlock::internal {

// A whole model: its main graph, and the declared types of its inputs and outputs.
struct ModelDef {
  std::vector<InputSpec> inputs;  // Those that have a default value come last.
  std::shared_ptr<const GraphDef> graph;
};

// Tells the reader what the converters can do, so that it need not depend on them.
struct ConverterSupport {
  bool (*has_converter)(std::string_view op_type);
  // Returns the feature of a node that its converter lacks, or "" if there is none.
  std::string (*unsupported_feature)(const NodeDef& node);
  // Returns the host's converter for a node of this name, which may be empty.
  std::function<OnnxConverter(const std::string& name)> host_converter;
};

// Translates the model, moving the tensor data out of it. Throws kUnsupported with a list of
// everything that the model needs and Oarlock lacks.
ModelDef ReadDefinition(onnx::ModelProto& model, const TensorSource& source, ConverterSupport ops);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_READER_H_
