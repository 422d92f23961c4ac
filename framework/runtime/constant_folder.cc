#include "oarlock/framework/runtime/constant_folder.h"

#include <string>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/core/standalone_kernel.h"
#include "oarlock/framework/passes/optimize.h"

namespace oarlock::internal {
namespace {

// A result with more elements than this, and than its inputs, is left to each run. Else every plan
// would hold a mask or a broadcast of its own.
constexpr int64_t kMostGrowth = 1 << 14;

}  // namespace

ConstantFolder::ConstantFolder(const Planning& planning)
    : planning_(planning), options_(planning.options) {
  options_.use_onednn = false;
}

Evaluator ConstantFolder::evaluator() {
  if (!PassIsOn(options_, kFoldConstants)) return {};
  return [this](const Op& op, const std::vector<Tensor>& inputs, const TensorType& output) {
    try {
      return Evaluate(op, inputs, output);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kOutOfMemory) throw;
      return Tensor();  // If the value is needed, the step that computes it fails with its name.
    }
  };
}

Tensor ConstantFolder::Evaluate(const Op& op, const std::vector<Tensor>& inputs,
                                const TensorType& output) {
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

  const auto compute = [&] {
    Resolution resolution = Resolve(planning_.registry, options_, problem);
    OARLOCK_ENFORCE(resolution.kernel != nullptr, "no kernel");
    return StandaloneKernel(op, std::move(resolution.contract), inputs)
        .Run(inputs, {output})[0]
        .AsConstant();
  };
  if (count <= kSmallConstant) return compute();
  std::string key = "folded";
  AppendOpKey(key, op);
  for (const Tensor& input : inputs) AppendConstantKey(key, input);
  return *held_.emplace_back(planning_.weights.Get(key, compute));
}

}  // namespace oarlock::internal
