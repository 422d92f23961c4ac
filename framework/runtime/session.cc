#include "oarlock/framework/runtime/session.h"

#include <algorithm>
#include <iterator>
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

// A constant in memory of its own. A plan that is found by a constant's elements must not point
// into memory that the caller may free.
Tensor Detached(const Tensor& tensor) {
  return tensor.CopyTo(Layout::RowMajor(tensor.dims())).AsConstant();
}

// One run on its way through the program's stages.
class Passage {
 public:
  Passage(const internal::Specializer& specializer, internal::Executor& executor,
          const std::vector<Tensor>& inputs)
      : specializer_(specializer),
        executor_(executor),
        inputs_(WithDefaults(specializer.program().inputs(), inputs)) {
    std::string key;
    internal::AppendInputKeys(key, inputs_);
    Enter(specializer.first(), key);
  }

  const internal::Plan& plan() const { return *plan_; }

  std::vector<Tensor> Run(const StepObserver* observer) const {
    std::vector<Tensor> outputs;
    executor_.Run(*plan_, inputs_, outputs, observer);
    return outputs;
  }

  // Runs a plan that has a cut, and finds the next.
  void Advance(const StepObserver* observer) {
    live_ = Run(observer);
    const internal::Cut& cut = *plan_->cut;
    if (cut.next.node != node_) answers_.clear();
    answers_[cut.question] = Detached(live_.back());
    live_.pop_back();
    inputs_ = internal::Addresses(live_);

    // No key of the first stage starts so, since its first byte would be a rank.
    std::string key = "\xff";
    internal::AppendKey(key, answers_.size());
    for (const auto& [question, answer] : answers_) {
      internal::AppendKey(key, question);
      internal::AppendContentKey(key, answer);
    }
    for (Tensor& tensor : live_) {
      internal::AppendKey(key, tensor.is_constant());
      if (tensor.is_constant() && tensor.size() <= internal::kSmallConstant)
        tensor = Detached(tensor);
      (tensor.is_constant() ? internal::AppendConstantKey : internal::AppendTensorKey)(key, tensor);
    }
    Enter(cut.next, key);
  }

 private:
  void Enter(const internal::Stage& stage, const std::string& key) {
    using namespace internal;
    node_ = stage.node;
    plan_ = executor_.PlanFor(node_, key, [&](const Planning& planning) {
      ConstantFolder folder(planning);
      Graph graph(planning.registry, planning.options.max_tensor_bytes, folder.evaluator());
      std::optional<Cut> cut = specializer_.Fill(graph, stage, inputs_, answers_);
      Optimize(graph, planning.registry, planning.options, cut.has_value());
      const auto mode = cut ? Delivery::Mode::kAsComputed : Delivery::Mode::kRowMajor;
      std::shared_ptr<Plan> plan = BuildPlan(graph, inputs_, {mode}, planning);
      std::ranges::move(folder.Release(), std::back_inserter(plan->folded));
      plan->cut = std::move(cut);
      return plan;
    });
  }

  const internal::Specializer& specializer_;
  internal::Executor& executor_;
  std::vector<Tensor> live_;  // What `inputs_` point to after the first stage.
  std::vector<const Tensor*> inputs_;
  int node_ = 0;
  internal::Answers answers_;
  std::shared_ptr<const internal::Plan> plan_;
};

}  // namespace

Session::Session(Program program, std::shared_ptr<const Registry> registry,
                 const Options& options) {
  internal::CatchingBadAlloc([&] {
    specializer_ = std::make_shared<internal::Specializer>(std::move(program));
    executor_ = std::make_shared<internal::Executor>(std::move(registry), options, kDefaultPlans);
  });
}

const Program& Session::program() const { return specializer_->program(); }

std::vector<Tensor> Session::Run(const std::vector<Tensor>& inputs,
                                 const StepObserver& observer) const {
  const StepObserver* watching = observer ? &observer : nullptr;
  return internal::CatchingBadAlloc([&] {
    Passage passage(*specializer_, *executor_, inputs);
    while (passage.plan().cut) passage.Advance(watching);
    return passage.Run(watching);
  });
}

std::vector<StepInfo> Session::Explain(const std::vector<Tensor>& inputs) const {
  return internal::CatchingBadAlloc([&] {
    std::vector<StepInfo> steps;
    std::vector<StepInfo::Source> sources = internal::InputSources(program().inputs().size());
    for (Passage passage(*specializer_, *executor_, inputs);; passage.Advance(nullptr)) {
      AppendSteps(passage.plan(), sources, steps);
      if (!passage.plan().cut) return steps;
    }
  });
}

}  // namespace oarlock
