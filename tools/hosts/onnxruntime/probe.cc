// Builds and uses the probe's session.

#include "oarlock/tools/hosts/onnxruntime/probe.h"

#include <onnx/onnx_pb.h>

#include <string>
#include <utility>

namespace oarlock::ort {
namespace {

Ort::Session MakeProbe(const Ort::Env& env) {
  onnx::ModelProto model;
  model.set_ir_version(7);
  model.add_opset_import()->set_version(13);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("probe");
  graph.add_output()->set_name("y");
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type("Identity");
  node.add_input("x");
  node.add_output("y");
  onnx::TensorProto& x = *graph.add_initializer();
  x.set_name("x");
  x.set_data_type(onnx::TensorProto::FLOAT);
  x.add_float_data(0);
  const std::string bytes = model.SerializeAsString();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetGraphOptimizationLevel(ORT_DISABLE_ALL).DisableCpuMemArena();
  return {env, bytes.data(), bytes.size(), options};
}

}  // namespace

Ort::Session& Probe::Session() {
  std::call_once(made_, [&] {
    env_ = Ort::Env();  // This is one more reference to the process's only environment.
    session_ = MakeProbe(env_);
  });
  return session_;
}

bool Probe::IsTerminated(const OrtRunOptions* options) {
  const char* name = "y";
  OrtValue* output = nullptr;
  const Ort::Status status(
      Ort::GetApi().Run(Session(), options, nullptr, nullptr, 0, &name, 1, &output));
  const Ort::Value owned(output);
  return !status.IsOK() && status.GetErrorMessage().find("terminate") != std::string::npos;
}

Ort::Value Probe::Share(const Ort::ConstValue& value) {
  Ort::IoBinding binding(Session());
  Ort::ThrowOnError(Ort::GetApi().BindOutput(binding, "y", value));
  return std::move(binding.GetOutputValues().at(0));
}

}  // namespace oarlock::ort
