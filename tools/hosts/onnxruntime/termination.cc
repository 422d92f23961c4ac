// ONNX Runtime has no function that reads the flag. But a session refuses to run with options that have it set, so a session of one node is run with them as a probe.

#include "oarlock/tools/hosts/onnxruntime/termination.h"

#include <onnx/onnx_pb.h>

#include <string>
#include <string_view>

namespace oarlock::ort {
namespace {

thread_local const OrtRunOptions* current_run = nullptr;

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

void SetCurrentRun(const OrtRunOptions* options) { current_run = options; }

bool Probe::Refuses(const OrtRunOptions* options) {
  std::call_once(made_, [&] {
    env_ = Ort::Env();  // This is one more reference to the process's only environment.
    session_ = MakeProbe(env_);
  });
  const char* name = "y";
  OrtValue* output = nullptr;
  const Ort::Status status(Ort::GetApi().Run(session_, options, nullptr, nullptr, 0, &name, 1, &output));
  const Ort::Value owned(output);
  return !status.IsOK() && status.GetErrorMessage().find("terminate") != std::string::npos;
}

bool Termination::IsRequested() {
  constexpr std::chrono::milliseconds kInterval{20};
  if (current_run == nullptr || Clock::now() - asked_ < kInterval) return false;
  asked_ = Clock::now();
  return probe_.Refuses(current_run);
}

}  // namespace oarlock::ort
