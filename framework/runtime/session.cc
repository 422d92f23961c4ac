#include "oarlock/framework/runtime/session.h"

#include <string>
#include <utility>

#include "oarlock/framework/passes/optimize.h"
#include "oarlock/framework/runtime/constant_folder.h"
#include "oarlock/framework/runtime/executor.h"

namespace oarlock {
namespace {

constexpr int kDefaultPlans = 64;

// Symbols are not held to one size: exporters reuse a name for dims that differ.
void CheckInput(const InputSpec& spec, const Tensor& input) {
  const bool fits =
      !spec.dims || std::ranges::equal(*spec.dims, input.dims(), [](int64_t declared, int64_t dim) {
        return declared < 0 || declared == dim;
      });
  OARLOCK_ENFORCE(fits && input.dtype() == spec.dtype, "input ", internal::Quoted(spec.name),
                  " must be ", spec, ", not ", input.desc().type());
}

}  // namespace

Session::Session(Program program, std::shared_ptr<const Registry> registry, const Options& options)
    : program_(std::move(program)),
      executor_(std::make_shared<internal::Executor>(std::move(registry), options, kDefaultPlans)) {
}

std::shared_ptr<const internal::Plan> Session::PlanFor(
    std::span<const Tensor* const> inputs) const {
  const std::vector<InputSpec>& specs = program_.inputs();
  OARLOCK_ENFORCE(inputs.size() == specs.size(), "the program takes ", specs.size(),
                  " inputs, not ", inputs.size());
  std::string key;
  return executor_->PlanFor(key, inputs, [&](const internal::Planning& planning) {
    for (size_t i = 0; i < inputs.size(); ++i) CheckInput(specs[i], *inputs[i]);
    internal::ConstantFolder folder(planning);
    internal::Graph graph = internal::Specialize(
        program_, inputs, planning.options.max_tensor_bytes, folder.evaluator());
    Optimize(graph, planning.registry, planning.options);
    auto plan = BuildPlan(graph, inputs, {}, planning);
    plan->folded = folder.Release();
    return plan;
  });
}

std::vector<Tensor> Session::Run(const std::vector<Tensor>& inputs,
                                 const StepObserver& observer) const {
  const std::vector<const Tensor*> addresses = internal::Addresses(inputs);
  std::vector<Tensor> outputs;
  executor_->Run(*PlanFor(addresses), addresses, outputs, observer ? &observer : nullptr);
  return outputs;
}

std::vector<StepInfo> Session::Explain(const std::vector<Tensor>& inputs) const {
  return StepsOf(*PlanFor(internal::Addresses(inputs)));
}

}  // namespace oarlock
