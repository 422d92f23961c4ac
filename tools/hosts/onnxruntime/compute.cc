// Runs a fused node: passes ONNX Runtime's inputs to an Oarlock session, and copies the results
// back.

#include "oarlock/tools/hosts/onnxruntime/compute.h"

#include <cstring>
#include <set>
#include <stdexcept>

#include "oarlock/tools/hosts/onnxruntime/status.h"
#include "oarlock/tools/hosts/onnxruntime/subgraph.h"
#include "oarlock/tools/hosts/onnxruntime/threads.h"

namespace oarlock::ort {

CompiledNode::CompiledNode(const oarlock_context* context, const Ort::ConstGraph& graph,
                           const Ort::ConstNode& fused)
    : OrtNodeComputeInfo{ORT_API_VERSION}, context_(context) {
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    const NodeScope scope(context);
    return Guard([&] { static_cast<CompiledNode*>(self)->Run(Ort::KernelContext(context)); });
  };
  if (fused.GetOutputs().empty()) return;

  std::set<std::string> constant;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    for (const Ort::ConstValueInfo& input : node.GetInputs()) {
      if (input != nullptr && input.IsConstantInitializer()) constant.insert(input.GetName());
    }
  }
  const std::vector<Ort::ConstValueInfo> given = fused.GetInputs();
  std::vector<Ort::ConstValueInfo> inputs;
  for (size_t i = 0; i < given.size(); ++i) {
    if (constant.contains(given[i].GetName())) {
      constants_.emplace(given[i].GetName(), i);
    } else {
      inputs_.push_back(i);
      inputs.push_back(given[i]);
    }
  }
  model_ = ModelOf(graph.GetNodes(), inputs, fused.GetOutputs());
}

const oarlock_session* CompiledNode::Session(const Ort::KernelContext& context) {
  const std::scoped_lock lock(loading_);
  if (!session_) {
    Constants constants;
    for (const auto& [name, i] : constants_) constants.emplace(name, context.GetInput(i));
    session_ = ort::Compile(context_, model_, constants);
  }
  return session_.get();
}

void CompiledNode::Run(const Ort::KernelContext& context) {
  if (model_.empty()) return;
  std::vector<std::vector<int64_t>> shapes(inputs_.size());
  std::vector<DLTensor> inputs(shapes.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Ort::ConstValue value = context.GetInput(inputs_[i]);
    const auto info = value.GetTensorTypeAndShapeInfo();
    shapes[i] = info.GetShape();
    inputs[i] = {const_cast<void*>(value.GetTensorRawData()),
                 {kDLCPU, 0},
                 static_cast<int32_t>(shapes[i].size()),
                 DlpackType(info.GetElementType()).value_or(DLDataType()),
                 shapes[i].data()};
  }
  const std::vector<handles::Result> results = handles::Run(Session(context), inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    const DLTensor& result = results[i]->dl_tensor;
    Ort::UnownedValue output = context.GetOutput(i, result.shape, result.ndim);
    const auto expected = DlpackType(output.GetTensorTypeAndShapeInfo().GetElementType());
    if (!expected || expected->code != result.dtype.code || expected->bits != result.dtype.bits)
      throw std::runtime_error("Oarlock's result has another type than the model declares");
    if (const size_t bytes = output.GetTensorSizeInBytes())
      std::memcpy(output.GetTensorMutableRawData(), result.data, bytes);
  }
}

}  // namespace oarlock::ort
