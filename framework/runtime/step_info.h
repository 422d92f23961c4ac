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
  std::string name;  // Of the value that it writes.
  std::string backend;
  std::string kernel;
  std::string implementation;
  std::vector<TensorDesc> inputs;  // In the layouts that the kernel asked for.
  std::vector<TensorDesc> outputs;
  bool in_place = false;
  std::string reason;  // For a reorder that the framework inserted: why.
  std::vector<Refusal> declined;
  // The patterns that made this step, and the ops that it stands for.
  std::vector<std::string> patterns;
  std::vector<std::string> fused;
  // Why each near match was not fused, or ended where it did.
  std::vector<std::string> not_fused;

  // For the framework: where each input comes from, and the program's outputs that it writes.
  struct Source {
    int step = -1;
    int input = -1;  // Of the program. With neither, it is a constant.
  };
  std::vector<Source> sources;
  std::vector<int> results;
};

// Called after each step. The tensors are valid during the call.
using StepObserver =
    std::function<void(const StepInfo& step, std::span<const Tensor> outputs, double seconds)>;

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_RUNTIME_STEP_INFO_H_
