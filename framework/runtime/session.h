#ifndef OARLOCK_FRAMEWORK_RUNTIME_SESSION_H_
#define OARLOCK_FRAMEWORK_RUNTIME_SESSION_H_

#include <memory>
#include <span>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/graph/program.h"
#include "oarlock/framework/runtime/step_info.h"
#include "oarlock/platform/options.h"

namespace oarlock {

namespace internal {
class Executor;
struct Plan;
}  // namespace internal

// Runs a Program. It plans once for each set of input shapes and layouts. Any threads may share it.
class Session {
 public:
  Session(Program program, std::shared_ptr<const Registry> registry, const Options& options = {});

  // The inputs come in the program's order, in any layout, and are not changed. The outputs are
  // row-major, each in new memory.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs,
                          const StepObserver& observer = {}) const;

  // The steps that Run takes for such inputs.
  std::vector<StepInfo> Explain(const std::vector<Tensor>& inputs) const;

  const Program& program() const { return program_; }

 private:
  std::shared_ptr<const internal::Plan> PlanFor(std::span<const Tensor* const> inputs) const;

  Program program_;
  std::shared_ptr<internal::Executor> executor_;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_RUNTIME_SESSION_H_
