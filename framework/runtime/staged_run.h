#ifndef OARLOCK_FRAMEWORK_RUNTIME_STAGED_RUN_H_
#define OARLOCK_FRAMEWORK_RUNTIME_STAGED_RUN_H_

#include <functional>
#include <memory>
#include <vector>

#include "oarlock/framework/runtime/runtime.h"

namespace oarlock::internal {

// One run on its way through the stages of a program. Most programs have only one.
class StagedRun {
 public:
  // The inputs and `cancelled`, which may be empty, must outlive the run. `kept` is as in
  // OutputPolicy.
  StagedRun(const StagedProgram& program, Runtime& runtime, std::vector<const Tensor*> inputs,
            const std::function<bool()>& cancelled, std::vector<int> kept = {});

  // Runs every stage but the last, and returns the plan of that. `explanation` gets the steps of
  // all.
  const Plan& RunToLastStage(const StepObserver* observer = nullptr,
                             Explanation* explanation = nullptr);
  // These are the inputs of the current stage.
  const std::vector<const Tensor*>& inputs() const { return inputs_; }
  // Runs the current stage. `outputs` are as for Execute.
  void RunStage(std::vector<Tensor>& outputs, const StepObserver* observer = nullptr) const;

 private:
  // Returns the plan of the current stage: from the cache, by binding an executable to these
  // shapes, or else by compiling one.
  std::shared_ptr<const Plan> FindPlan() const;
  // Runs a plan that ends in a cut, and moves on to the next stage.
  void Advance(const StepObserver* observer, Explanation* explanation);

  const StagedProgram& program_;
  Runtime& runtime_;
  const std::function<bool()>& cancelled_;
  std::vector<int> kept_;
  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<const Plan> previous_plan_;  // After the first stage, it owns `stage_`.
  const Stage* stage_;
  std::vector<const Tensor*> inputs_;
  // After the first stage, `inputs_` point to the live values and to the results of the calls.
  std::vector<Tensor> live_;
  std::vector<Tensor> results_;
  KnownValues known_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_STAGED_RUN_H_
