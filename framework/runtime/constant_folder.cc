#include "oarlock/framework/runtime/constant_folder.h"

#include <algorithm>

#include "oarlock/framework/runtime/executor.h"

namespace oarlock::internal {
namespace {

// A result with more elements than this, and than its inputs, is left to each run. Otherwise every
// plan would hold a mask or a broadcast of its own.
constexpr int64_t kMostGrowth = 1 << 14;

// A folded op runs once, so a faster kernel would not repay its set-up. The reference kernel also
// makes a constant the same whichever backends are on. Only an op without one asks the others.
Tensor Compute(const Problem& problem, const CompileContext& context) {
  const std::vector<Kernel>& kernels = context.registry.Kernels(problem.op.name());
  const auto reference = std::ranges::find_if(kernels, [&](const Kernel& kernel) {
    return IsReferenceFor(context.registry, kernel, KeyDType(problem));
  });
  const Candidates candidates{
      {reference != kernels.end() ? reference : kernels.begin(), kernels.end()}};
  std::vector<Tensor> outputs;
  Execute(*PlanOneOp(problem, "constant", candidates, {OutputPolicy::Mode::kAsComputed}, context),
          {}, outputs);
  return outputs[0].AsConstant();
}

}  // namespace

Tensor FoldConstant(const Op& op, const std::vector<Tensor>& inputs, const TensorType& output,
                    const CompileContext& context,
                    std::vector<std::shared_ptr<const Tensor>>& held) {
  if (!op.model().pure() || op.model().arity().outputs != 1) return {};
  const int64_t count = NumElements(output.dims);
  if (count == 0) return Tensor::Empty(output.dtype, output.dims).AsConstant();

  Problem problem{.op = op, .constants = inputs, .outputs = {output}};
  int64_t read = 0;
  for (const Tensor& input : inputs) {
    problem.inputs.push_back(input.desc());
    read += input.size();
  }
  if (count > std::max(read, kMostGrowth)) return {};

  try {
    if (count <= kSmallConstant) return Compute(problem, context);
    DerivedKey key{.op = KeyOf(op)};
    for (const Tensor& input : inputs) key.sources.push_back(TensorKey::ByValueIfSmall(input));
    return *held.emplace_back(context.weights.Get(key, [&] { return Compute(problem, context); }));
  } catch (const Error& error) {
    // Bad data or a missing kernel does no harm in a value that nothing reads. If the value is
    // needed, the step that computes it fails with its name. Any other error is raised at once.
    if (error.code() != ErrorCode::kInvalidArgument && error.code() != ErrorCode::kUnsupported)
      throw;
    return {};
  }
}

}  // namespace oarlock::internal
