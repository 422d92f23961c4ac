#include "oarlock/framework/runtime/constant_folder.h"

#include <algorithm>

#include "oarlock/framework/ops/tensor/index.h"
#include "oarlock/framework/runtime/executor.h"
#include "oarlock/framework/runtime/plan_cache.h"

namespace oarlock::internal {
namespace {

// Up to this many elements, in the inputs and in the result, an op counts as arithmetic on sizes.
constexpr int64_t kMostSizes = 128;

// A folded op runs once, so a faster kernel would not repay its set-up. The reference kernel also
// makes a constant the same whichever backends are on. Only an op without one asks the others.
std::shared_ptr<const Plan> PlanFolding(const Op& op, const std::vector<Tensor>& inputs,
                                        const std::vector<TensorType>& outputs, bool for_any_values,
                                        const CompileContext& context) {
  Problem problem{.op = op, .constants = inputs, .outputs = outputs};
  for (const Tensor& input : inputs) problem.inputs.push_back(input.desc());
  if (for_any_values) std::ranges::fill(problem.constants, Tensor());
  const std::vector<Kernel>& kernels = context.registry.Kernels(op.name());
  const auto reference = std::ranges::find_if(kernels, [&](const Kernel& kernel) {
    return IsReferenceFor(context.registry, kernel, KeyDType(problem));
  });
  const Candidates candidates{
      {reference != kernels.end() ? reference : kernels.begin(), kernels.end()}};
  return PlanOneOp(problem, "constant", candidates, {OutputPolicy::Mode::kAsComputed}, context);
}

// Arithmetic on sizes is a few kinds of op, on other values for each new shape. So its plans are
// kept.
std::shared_ptr<const Plan> PlanSizes(const Op& op, const std::vector<Tensor>& inputs,
                                      const std::vector<TensorType>& outputs,
                                      const CompileContext& context) {
  PlanKey key{KeyOf(op)};
  key.inputs.reserve(inputs.size());
  for (const Tensor& input : inputs) key.inputs.emplace_back(input).constant_id = 0;
  std::shared_ptr<const Plan> plan = context.folding_plans.Find({}, key);
  if (plan == nullptr) {
    plan = PlanFolding(op, inputs, outputs, /*for_any_values=*/true, context);
    context.folding_plans.Keep({}, std::move(key), plan);
  }
  return plan;
}

// Returns how many elements a folded result may have. A gather from a small table, as of the biases
// for relative positions, is slow enough to be worth some memory.
int64_t MostElements(const Op& op, int64_t read) {
  constexpr int64_t kMostGathered = 1 << 20;
  const bool gathers = op.TryAs<Gather>() != nullptr;
  return std::max({read, kMostFoldedGrowth, gathers ? std::min(32 * read, kMostGathered) : 0});
}

}  // namespace

std::vector<Tensor> FoldConstant(const Op& op, const std::vector<Tensor>& inputs,
                                 const std::vector<TensorType>& outputs,
                                 const CompileContext& context,
                                 std::vector<std::shared_ptr<const Tensor>>& held) {
  if (!op.model().pure()) return {};
  int64_t read = 0;
  for (const Tensor& input : inputs) read += input.size();
  int64_t largest = 0;
  for (const TensorType& output : outputs) largest = std::max(largest, NumElements(output.dims));
  if (largest > MostElements(op, read)) return {};

  std::vector<Tensor> computed;  // The op runs only if an output is not at hand, and then once.
  const auto compute = [&](size_t output) {
    if (computed.empty()) {
      const bool is_sizes = std::max(largest, read) <= kMostSizes;
      Execute(is_sizes ? *PlanSizes(op, inputs, outputs, context)
                       : *PlanFolding(op, inputs, outputs, /*for_any_values=*/false, context),
              Addresses(inputs), computed);
    }
    return TensorAccess::AsEvictableConstant(std::move(computed[output]));
  };
  const auto fold = [&](size_t output) {
    const auto& [dtype, dims] = outputs[output];
    if (dims.Contains(0)) return Tensor::Empty(dtype, dims).AsConstant();
    if (NumElements(dims) <= kSmallConstant) return compute(output);
    DerivedKey key{.op = KeyOf(op)};
    key.op.Add(output);
    for (const Tensor& input : inputs) key.sources.push_back(TensorKey::ByValueIfSmall(input));
    return *held.emplace_back(context.weights.Get(key, [&] { return compute(output); }));
  };
  try {
    std::vector<Tensor> folded(outputs.size());
    for (size_t i = 0; i < folded.size(); ++i) folded[i] = fold(i);
    return folded;
  } catch (const Error& error) {
    // Bad data or a missing kernel does no harm in a value that nothing reads. If the value is
    // needed, the step that computes it fails with its name. Any other error is raised at once.
    if (error.code() != ErrorCode::kInvalidArgument && error.code() != ErrorCode::kUnsupported)
      throw;
    return {};
  }
}

}  // namespace oarlock::internal
