// Runs an ONNX model that has the host's op, and then turns oneDNN off by the host's own flag.
#include <gflags/gflags.h>

#include <iostream>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/builtins.h"

DEFINE_string(model, "model.onnxtxt", "The model to run.");
DEFINE_bool(use_mkldnn, true, "Run ops on oneDNN.");

namespace {

void RunOnce(const oarlock::Session& session) {
  const auto x = oarlock::Tensor::FromVector<float>({1, 2}, {1, -1});
  const auto show = [](const oarlock::StepInfo& step, auto, double) {
    if (step.op == "acme.SwiGlu") std::cout << step.backend << ":";
  };
  const oarlock::Tensor y = session.Run({x}, show)[0];
  std::cout.precision(4);
  for (const float value : y.ToVector<float>()) std::cout << " " << value;
  std::cout << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  gflags::ParseCommandLineFlags(&argc, &argv, /*remove_flags=*/true);
  const oarlock::Session session(oarlock::ImportOnnx(FLAGS_model), oarlock::DefaultRegistry(),
                                 {.onednn_switch = [] { return FLAGS_use_mkldnn; }});
  RunOnce(session);
  FLAGS_use_mkldnn = false;
  RunOnce(session);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
