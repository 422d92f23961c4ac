#include "oarlock/framework/runtime/compile.h"

#include "oarlock/framework/passes/exactness.h"
#include "oarlock/framework/passes/optimize.h"
#include "oarlock/framework/runtime/constant_folder.h"
#include "oarlock/framework/runtime/memory_planner.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal {

std::shared_ptr<const Plan> Compile(const StagedProgram& program, const Signature& signature,
                                    const CompileContext& context) {
  const Options& options = context.options;
  const ThreadScope threads(options.threads, options.thread_pool.get());
  std::vector<std::shared_ptr<const Tensor>> folded;
  FoldFunction fold;
  if (signature.optimize && PassIsOn(options, kFoldConstants))
    fold = [&](const auto&... problem) { return FoldConstant(problem..., context, folded); };

  // 1. Lower each op to its canonical form, infer the types and fold the constants. This stops
  // early where a shape depends on data.
  GraphBuilder builder(context.registry, options.max_tensor_bytes, fold);
  Graph& graph = builder.graph();
  std::optional<Cut> cut =
      program.Lower(builder, signature.stage, signature.inputs, signature.answers);

  // 2. Rewrite the graph: simplify it, find the results that must stay exact, and fuse.
  if (signature.optimize) {
    Simplify(builder, options);
    MarkExactProducts(graph, /*has_later_stage=*/cut.has_value());
    ApplyPatterns(builder, context.registry, options);
  } else {
    DropDeadNodes(graph);  // The gradient of an op may not need that op's own result.
  }

  // 3. Choose the kernels and insert the reorders. Values go on to a later stage as they lie.
  const OutputPolicy as_computed{OutputPolicy::Mode::kAsComputed};
  std::shared_ptr<Plan> plan =
      PlanSteps(graph, signature.inputs, cut ? as_computed : signature.outputs, context, fold);

  // 4. Give every value and every step's scratch a place in one arena.
  PlanMemory(*plan);

  plan->held.insert(plan->held.end(), folded.begin(), folded.end());
  plan->cut = std::move(cut);
  return plan;
}

}  // namespace oarlock::internal
