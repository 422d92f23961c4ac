#ifndef OARLOCK_FRAMEWORK_RUNTIME_SESSION_H_
#define OARLOCK_FRAMEWORK_RUNTIME_SESSION_H_

#include <memory>

#include <functional>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/graph/program.h"
#include "oarlock/framework/runtime/state.h"
#include "oarlock/framework/runtime/step_info.h"
#include "oarlock/platform/options.h"

namespace oarlock {

namespace internal {
class Runtime;
class StagedProgram;
}  // namespace internal

// What a caller may add to one run.
struct RunOptions {
  // The state supplies the tied inputs that the run leaves undefined, and keeps the tied outputs,
  // which come back undefined. If the run fails, the state stays as it was.
  State* state = nullptr;
  // Each defined tensor here receives the output with its index, whose dtype and dims it must have.
  // It may have any layout, and may overlap an input. Row-major memory of its own is written
  // directly.
  std::vector<Tensor> outputs;
  // It is asked on the calling thread, between steps and before each iteration of a loop. Once it
  // returns true, the run throws kCancelled.
  std::function<bool()> cancelled;
  StepObserver observer;
  // If it is set, it takes the place of `outputs`, for a caller who does not know their shapes. It
  // gives the tensor for an output once its type is known, or one that is not defined.
  std::function<Tensor(size_t output, const TensorType&)> place_output;
};

// Runs a Program. It is compiled for the first inputs, and other shapes usually need only the steps
// that change to be prepared again. Any number of threads may share a Session.
class Session {
 public:
  Session(Program program, std::shared_ptr<const Registry> registry, const Options& options = {});

  // The inputs come in the program's order, in any layout, and are not changed. One that has a
  // default may be left undefined, or left out at the end. The outputs are row-major, each in new
  // memory.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs,
                          const StepObserver& observer = {}) const;
  std::vector<Tensor> RunWith(const std::vector<Tensor>& inputs, const RunOptions& options) const;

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
