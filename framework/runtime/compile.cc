#include "oarlock/framework/runtime/compile.h"

#include "oarlock/framework/ops/tensor/shape.h"
#include "oarlock/framework/passes/exactness.h"
#include "oarlock/framework/passes/optimize.h"
#include "oarlock/framework/runtime/constant_folder.h"
#include "oarlock/framework/runtime/memory_planner.h"
#include "oarlock/platform/cpu.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal {
namespace {

// Turns each kept output that is a concat of an input and something new into an Append.
void AppendInPlace(GraphBuilder& builder, const std::vector<int>& kept, Executable& executable) {
  Graph& graph = builder.graph();
  for (const int output : kept) {
    const int producer = graph[graph.outputs()[output]].producer;
    if (producer < 0) continue;
    GraphNode& node = graph.node(producer);
    const auto* concat = node.op.TryAs<Concat>();
    if (concat == nullptr || node.inputs.size() != 2) continue;
    const auto input = std::ranges::find(graph.inputs(), node.inputs[0]);
    if (input == graph.inputs().end()) continue;
    const int axis = NormalizeAxis(concat->axis, graph[*input].type.rank());
    builder.FixAttributes(node);
    node.op = Append{axis};
    node.varying_op = {};
    executable.appending[output] = {static_cast<int>(input - graph.inputs().begin()), axis};
  }
}

void SetInputs(const Executable& executable, const Signature& signature, Rebinder& rebinder) {
  Rebinder::Require(signature.inputs.size() == executable.inputs.size() &&
                    signature.known.size() + signature.stage.calls.size() ==
                        executable.answers.size());
  for (size_t i = 0; i < executable.inputs.size(); ++i) {
    const Executable::Input& input = executable.inputs[i];
    const Tensor& given = *signature.inputs[i];
    Rebinder::Require(given.is_constant() == static_cast<bool>(input.constant));
    // The dims of a constant may vary only if it is small, and then it is known by its value.
    Rebinder::Require(input.constant.varies ? given.size() <= kSmallConstant
                                            : TensorAccess::ConstantId(given) == input.constant_id);
    CheckSize(given.desc().type(), rebinder.context().options.max_tensor_bytes);
    rebinder.Set(input.type, given.desc().type());
    input.constant ? rebinder.Set(input.constant, given) : rebinder.Set(input.desc, given.desc());
  }
  for (const auto& [question, value] : signature.known) {
    const auto answer = executable.answers.find(question);
    Rebinder::Require(answer != executable.answers.end() && answer->second.known);
    rebinder.Set(answer->second.known, value);
  }
}

}  // namespace

std::shared_ptr<const Plan> Compile(const StagedProgram& program, const Signature& signature,
                                    const CompileContext& context) {
  const Options& options = context.options;
  const ThreadScope threads(options);
  const CompileScope scope;
  FixMaxIsa(options.max_isa);  // Without a cap, only the first plan rules out a later one.
  auto executable = std::make_shared<Executable>();
  FoldFunction fold;
  if (signature.optimize && PassIsOn(options, kFoldConstants)) {
    fold = [&](const auto&... problem) {
      return FoldConstant(problem..., context, executable->held);
    };
  }

  // 1. Lower each op to its canonical form, infer the types and fold the constants. This stops
  // early where a shape depends on data. From here on, each phase records in the builder's shape
  // program what it decides about shapes that may vary.
  GraphBuilder builder(context.registry, options, fold);
  executable->answers = program.AddInputs(builder, signature.stage, signature.inputs,
                                          signature.known, /*may_vary=*/signature.optimize);
  executable->cut = program.Lower(builder, signature.stage, executable->answers);
  const bool is_last_stage = !executable->cut;

  // 2. Rewrite the graph: simplify it, find the results that must stay exact, and fuse.
  if (signature.optimize) {
    Simplify(builder, context.registry, options);
    MarkExactProducts(builder.graph(),
                      /*has_later_stage=*/!is_last_stage || program.first_stage().is_inner,
                      context.weights, executable->held);
    ApplyPatterns(builder, context.registry, options);
    if (is_last_stage) AppendInPlace(builder, signature.outputs.kept, *executable);
  } else {
    DropDeadNodes(builder.graph());  // The gradient of an op may not need that op's own result.
  }

  // 3. Choose the kernels and insert the reorders. Values go on to a later stage as they lie.
  const OutputPolicy as_computed{OutputPolicy::Mode::kAsComputed};
  // Whether a slice is dense depends on its sizes, so with new sizes on each call a view of it
  // would cost compilations.
  const OpenDims open_dims = builder.traits().open_dims;
  const bool views_slices =
      signature.optimize && PassIsOn(options, kViewSlices) && open_dims != OpenDims::kInner;
  PlanSteps(builder, signature.inputs, is_last_stage ? signature.outputs : as_computed, context,
            {open_dims, fold, views_slices}, *executable);

  // 4. Give every value and every step's scratch a place in one arena.
  return FinishPlan(executable, std::move(builder.shapes()));
}

std::shared_ptr<const Plan> Rebind(const Plan& from, const Signature& signature,
                                   const CompileContext& context) try {
  const Options& options = context.options;
  const ThreadScope threads(options);
  const CompileScope scope;
  std::vector<std::shared_ptr<const Tensor>> folded;  // The binding holds those that it needs.
  const LoweringContext lowering{context.registry, options, [&](const auto&... problem) {
                                   return FoldConstant(problem..., context, folded);
                                 }};

  Rebinder rebinder(from.executable->shapes, from.binding, lowering);
  SetInputs(*from.executable, signature, rebinder);
  auto plan = std::make_shared<Plan>(Plan{from.executable, std::move(rebinder).Finish()});
  plan->arena = LayOutArena(*plan, &from);
  return plan;
} catch (const DoesNotFit&) {
  return nullptr;
} catch (const Error&) {
  return nullptr;
}

}  // namespace oarlock::internal
