#include "oarlock/framework/runtime/session.h"

#include <algorithm>
#include <string>
#include <utility>

#include "oarlock/framework/runtime/executor.h"
#include "oarlock/framework/runtime/runtime.h"

namespace oarlock {
namespace {

constexpr int kSessionPlans = 64;

// Two dims with the same symbol may differ, since exporters reuse names.
void CheckInput(const InputSpec& spec, const Tensor& input) {
  const bool fits =
      !spec.dims || std::ranges::equal(*spec.dims, input.dims(), [](int64_t declared, int64_t dim) {
        return declared < 0 || declared == dim;
      });
  OARLOCK_ENFORCE(fits && input.dtype() == spec.dtype, "input ", internal::Quoted(spec.name),
                  " must be ", spec, ", not ", input.desc().type());
}

std::vector<const Tensor*> WithDefaults(const std::vector<InputSpec>& specs,
                                        const std::vector<Tensor>& inputs) {
  OARLOCK_ENFORCE(inputs.size() <= specs.size(), "the program takes ", specs.size(),
                  " inputs, not ", inputs.size());
  std::vector<const Tensor*> addresses(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    const bool given = i < inputs.size() && inputs[i].defined();
    OARLOCK_ENFORCE(given || specs[i].default_value.defined(), "input ",
                    internal::Quoted(specs[i].name), " is missing");
    if (given) CheckInput(specs[i], inputs[i]);
    addresses[i] = given ? &inputs[i] : &specs[i].default_value;
  }
  return addresses;
}

// Copies a tensor to a constant in memory of its own. A plan that is found by a constant's elements
// must not point into memory that the caller may free.
Tensor Detached(const Tensor& tensor) {
  return tensor.CopyTo(Layout::RowMajor(tensor.dims())).AsConstant();
}

// One run on its way through the stages of a program. Most programs have only one.
class StagedRun {
 public:
  StagedRun(const internal::StagedProgram& program, internal::Runtime& runtime,
            const std::vector<Tensor>& inputs)
      : program_(program),
        runtime_(runtime),
        stage_(&program.first_stage()),
        inputs_(WithDefaults(program.program().inputs(), inputs)) {}

  // Returns the plan of the current stage, and compiles it if the cache has none.
  std::shared_ptr<const internal::Plan> FindPlan() const {
    using internal::TensorKey;
    internal::PlanKey key;
    key.inputs.reserve(inputs_.size());
    // Small constants from an earlier stage are new tensors on each run, so their values count.
    for (const Tensor* input : inputs_)
      key.inputs.push_back(answers_.empty() ? TensorKey(*input)
                                            : TensorKey::ByValueIfSmall(*input));
    for (const auto& [question, answer] : answers_)
      key.answers.emplace_back(question, TensorKey::ByValue(answer));

    if (auto plan = runtime_.plans().Find(stage_->first_node, key)) return plan;
    auto plan = Compile(program_, {*stage_, inputs_, answers_, key.outputs}, runtime_.context());
    runtime_.plans().Keep(stage_->first_node, std::move(key), plan);
    return plan;
  }

  std::vector<Tensor> Run(const internal::Plan& plan, const StepObserver* observer) const {
    std::vector<Tensor> outputs;
    runtime_.Run(plan, inputs_, outputs, observer);
    return outputs;
  }

  // Runs a plan that ends in a cut, and moves on to the next stage.
  void Advance(const std::shared_ptr<const internal::Plan>& plan, const StepObserver* observer) {
    live_ = Run(*plan, observer);
    if (plan->cut->next.first_node != stage_->first_node) answers_.clear();
    answers_[plan->cut->question] = Detached(live_.back());
    live_.pop_back();
    for (Tensor& tensor : live_) {
      if (tensor.is_constant() && tensor.size() <= internal::kSmallConstant)
        tensor = Detached(tensor);
    }
    inputs_ = internal::Addresses(live_);
    previous_plan_ = plan;
    stage_ = &plan->cut->next;
  }

 private:
  const internal::StagedProgram& program_;
  internal::Runtime& runtime_;
  std::shared_ptr<const internal::Plan> previous_plan_;  // After the first stage, it owns `stage_`.
  const internal::Stage* stage_;
  std::vector<Tensor> live_;  // After the first stage, `inputs_` point to these.
  std::vector<const Tensor*> inputs_;
  internal::Answers answers_;
};

}  // namespace

Session::Session(Program program, std::shared_ptr<const Registry> registry,
                 const Options& options) {
  internal::CatchingBadAlloc([&] {
    program_ = std::make_shared<internal::StagedProgram>(std::move(program));
    runtime_ = std::make_shared<internal::Runtime>(std::move(registry), options, kSessionPlans);
  });
}

const Program& Session::program() const { return program_->program(); }

std::vector<Tensor> Session::Run(const std::vector<Tensor>& inputs,
                                 const StepObserver& observer) const {
  const StepObserver* watching = observer ? &observer : nullptr;
  return internal::CatchingBadAlloc([&] {
    for (StagedRun run(*program_, *runtime_, inputs);;) {
      const auto plan = run.FindPlan();
      if (!plan->cut) return run.Run(*plan, watching);
      run.Advance(plan, watching);
    }
  });
}

std::vector<StepInfo> Session::Explain(const std::vector<Tensor>& inputs) const {
  return internal::CatchingBadAlloc([&] {
    internal::Explanation explanation(program().inputs().size());
    for (StagedRun run(*program_, *runtime_, inputs);;) {
      const auto plan = run.FindPlan();
      explanation.Append(*plan);
      if (!plan->cut) return explanation.steps();
      run.Advance(plan, nullptr);
    }
  });
}

}  // namespace oarlock
