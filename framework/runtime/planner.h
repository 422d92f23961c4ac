#ifndef OARLOCK_FRAMEWORK_RUNTIME_PLANNER_H_
#define OARLOCK_FRAMEWORK_RUNTIME_PLANNER_H_

#include <memory>
#include <span>

#include "oarlock/framework/runtime/output_policy.h"
#include "oarlock/framework/runtime/plan.h"

namespace oarlock::internal {

// What all the plans of one Session or Eager are compiled with. It outlives them.
struct CompileContext {
  const Registry& registry;
  const Options& options;
  DerivedConstants& weights;
};

// Chooses a kernel for each node, and puts a reorder wherever a value lies otherwise than its
// reader wants. No other code inserts reorders. `fold` gets the nodes whose inputs turn out to be
// constant. The plan's memory is not laid out yet.
std::shared_ptr<Plan> PlanSteps(const Graph& graph, std::span<const Tensor* const> inputs,
                                const OutputPolicy& outputs, const CompileContext& context,
                                const FoldFunction& fold);

// Gives a whole plan for one op in its canonical form, which only `candidates` are asked to run.
std::shared_ptr<Plan> PlanOneOp(const Problem& problem, const std::string& name,
                                const Candidates& candidates, const OutputPolicy& outputs,
                                const CompileContext& context);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_PLANNER_H_
