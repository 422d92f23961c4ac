#ifndef OARLOCK_FRAMEWORK_RUNTIME_PLANNER_H_
#define OARLOCK_FRAMEWORK_RUNTIME_PLANNER_H_

#include <memory>
#include <span>

#include "oarlock/framework/runtime/output_policy.h"
#include "oarlock/framework/runtime/plan.h"

namespace oarlock::internal {

struct PlanningTraits {
  OpenDims open_dims = OpenDims::kNone;
  FoldFunction fold;  // If it is set, a node whose inputs turn out to be constant is folded.
  bool views_slices = false;  // If it is set, a slice is read where it lies, and is not copied.
};

// Chooses a kernel for each node, and puts a reorder wherever a value lies otherwise than its
// reader wants. No other code inserts reorders. `fold` gets the nodes whose inputs turn out to be
// constant. The memory is not laid out yet.
void PlanSteps(GraphBuilder& builder, std::span<const Tensor* const> inputs,
               const OutputPolicy& outputs, const CompileContext& context,
               const PlanningTraits& traits, Executable& executable);

// Lays out the memory of an executable whose steps have been planned, and binds it to the shapes
// that it was compiled for.
std::shared_ptr<const Plan> FinishPlan(std::shared_ptr<Executable> executable,
                                       ShapeRecorder shapes);

// Gives a whole plan for one op in its canonical form, which only `candidates` are asked to run.
std::shared_ptr<const Plan> PlanOneOp(const Problem& problem, const std::string& name,
                                      const Candidates& candidates, const OutputPolicy& outputs,
                                      const CompileContext& context);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_PLANNER_H_
