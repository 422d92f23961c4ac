#ifndef OARLOCK_FRAMEWORK_RUNTIME_SESSION_H_
#define OARLOCK_FRAMEWORK_RUNTIME_SESSION_H_

#include <memory>

#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/graph/program.h"
#include "oarlock/framework/runtime/step_info.h"
#include "oarlock/platform/options.h"

namespace oarlock {

namespace internal {
class Runtime;
class StagedProgram;
}  // namespace internal

// Runs a Program. It compiles a plan once for each set of input shapes and layouts. Any number of
// threads may share it.
class Session {
 public:
  Session(Program program, std::shared_ptr<const Registry> registry, const Options& options = {});

  // The inputs come in the program's order, in any layout, and are not changed. One that has a
  // default may be left undefined, or left out at the end. The outputs are row-major, each in new
  // memory.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs,
                          const StepObserver& observer = {}) const;

  // Returns the steps that Run takes for such inputs. Where a shape depends on data, this runs the
  // steps before it.
  std::vector<StepInfo> Explain(const std::vector<Tensor>& inputs) const;

  const Program& program() const;

 private:
  std::shared_ptr<const internal::StagedProgram> program_;
  std::shared_ptr<internal::Runtime> runtime_;
};

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_RUNTIME_SESSION_H_
