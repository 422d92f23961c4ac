#ifndef OARLOCK_FRAMEWORK_RUNTIME_STEP_INFO_H_
#define OARLOCK_FRAMEWORK_RUNTIME_STEP_INFO_H_

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/core/tensor.h"

namespace oarlock {

// One kernel call of a plan. Views, and work done once on constants, are not steps.
struct StepInfo {
  std::string op;
  std::string name;  // This is the name of the value that it writes.
  std::string backend;
  std::string kernel;
  std::string implementation;
  std::vector<TensorDesc> inputs;  // These are in the layouts that the kernel asked for.
  std::vector<TensorDesc> outputs;
  bool in_place = false;
  std::string reason;  // It says why, if this is a reorder that the planner inserted.
  std::vector<Refusal> declined;
  // These name the patterns that made this step, and the ops that it stands for.
  std::vector<std::string> patterns;
  std::vector<std::string> fused;
  // These say why a pattern that nearly matched here was not applied, or did not take more ops.
  std::vector<std::string> not_fused;

  // For the framework. These say where each input comes from, and which of the program's outputs
  // the step writes.
  struct Source {
    int step = -1;
    int input = -1;  // It is an input of the program. If both are -1, the source is a constant.
  };
  std::vector<Source> sources;
  std::vector<int> results;
};

// An observer is called after each step. The tensors are valid only during the call.
using StepObserver =
    std::function<void(const StepInfo& step, std::span<const Tensor> outputs, double seconds)>;

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_RUNTIME_STEP_INFO_H_
