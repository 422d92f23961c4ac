#include "oarlock/framework/runtime/eager.h"

#include "oarlock/framework/runtime/executor.h"
#include "oarlock/framework/runtime/runtime.h"
#include "oarlock/framework/runtime/session.h"

namespace oarlock {
namespace {

// A network has a plan for each distinct call, so there are more of them than in a Session.
constexpr int kEagerPlans = 1024;

Program ProgramOf(const Op& op, std::span<const Tensor* const> inputs) {
  Program program;
  for (size_t i = 0; i < inputs.size(); ++i)
    program.Input({internal::StrCat("input ", i), inputs[i]->dtype()});
  for (const Value output : program.AddMany(op, program.data().inputs, "result"))
    program.Output("", output);
  return program;
}

// An op whose shape depends on its data takes several stages, which a Session knows how to run.
Session InStages(internal::Runtime& runtime, const Op& op, std::span<const Tensor* const> inputs) {
  return {ProgramOf(op, inputs), runtime.registry(), runtime.context().options};
}

}  // namespace

Eager::Eager(std::shared_ptr<const Registry> registry, const Options& options)
    : runtime_(internal::CatchingBadAlloc([&] {
        return std::make_shared<internal::Runtime>(std::move(registry), options, kEagerPlans);
      })) {}

std::shared_ptr<const internal::Plan> Eager::FindPlan(internal::Runtime& runtime, SetOpKey set_key,
                                                      MakeOp make_op, Addresses inputs,
                                                      std::span<const Tensor> target) {
  // Each thread fills the same key again and again, so that a warm call allocates nothing for it.
  thread_local internal::PlanKey reused;
  internal::PlanKey& key = reused;
  set_key(key.op);
  key.inputs.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    OARLOCK_ENFORCE(inputs[i]->defined(), "input ", i, " is not defined");
    key.inputs.emplace_back(*inputs[i]);
  }
  key.outputs.SetTargets(target, inputs);
  if (auto plan = runtime.plans().Find({}, key)) return plan;

  // A kernel may make eager calls of its own while it is prepared, and those would change `key`.
  internal::PlanKey kept = key;
  const Op op = make_op();
  if (!target.empty()) {
    OARLOCK_ENFORCE(op.model().arity().outputs == 1, op.name(), " has several outputs");
    OARLOCK_ENFORCE(!internal::MayOverlapItself(target[0].desc()), "cannot write to ",
                    target[0].desc(), ": its elements overlap");
  }
  const internal::StagedProgram program(ProgramOf(op, inputs));
  auto plan =
      Compile(program, {program.first_stage(), inputs, {}, kept.outputs, /*optimize=*/false},
              runtime.context());
  runtime.plans().Keep({}, std::move(kept), plan);
  return plan;
}

std::vector<Tensor> Eager::Invoke(SetOpKey set_key, MakeOp make_op, Addresses inputs) const {
  return internal::CatchingBadAlloc([&] {
    internal::Runtime& runtime = runtime_->Current();
    std::vector<Tensor> outputs;
    if (const auto plan = FindPlan(runtime, set_key, make_op, inputs, {}); !plan->cut()) {
      runtime.Run(*plan, inputs, outputs);
      return outputs;
    }
    std::vector<Tensor> tensors;
    for (const Tensor* input : inputs) tensors.push_back(*input);
    return InStages(runtime, make_op(), inputs).Run(tensors);
  });
}

void Eager::InvokeInto(SetOpKey set_key, MakeOp make_op, Addresses inputs, Tensor& output) const {
  OARLOCK_ENFORCE(output.defined() && !output.is_constant(),
                  "the output must be defined, and not constant");
  internal::CatchingBadAlloc([&] {
    internal::Runtime& runtime = runtime_->Current();
    std::vector<Tensor> outputs = {output};
    const auto plan = FindPlan(runtime, set_key, make_op, inputs, outputs);
    OARLOCK_ENFORCE(!plan->cut(), "the shape of the result depends on the data: use Call");
    runtime.Run(*plan, inputs, outputs);
  });
}

std::vector<Tensor> Eager::CallMany(const Op& op, const std::vector<Tensor>& inputs) const {
  return Invoke(KeySetter(op), [&] { return op; }, internal::Addresses(inputs));
}

void Eager::CallManyInto(Tensor& output, const Op& op, const std::vector<Tensor>& inputs) const {
  InvokeInto(KeySetter(op), [&] { return op; }, internal::Addresses(inputs), output);
}

std::vector<Tensor> Eager::CallByName(std::string_view op, const std::vector<Tensor>& inputs,
                                      const AttributeMap& attributes) const {
  // The key holds the name and the attributes as they were given, which is quicker than making the
  // op.
  const auto set_key = [&](internal::OpKey& key) {
    key.Reset(typeid(AttributeMap));
    key.Add(op);
    for (const auto& [name, value] : attributes) {
      key.Add(name, value.held().index());
      std::visit([&](const auto& held) { key.Add(held); }, value.held());
    }
  };
  return Invoke(
      set_key, [&] { return runtime_->registry()->MakeOp(op, attributes); },
      internal::Addresses(inputs));
}

void Eager::Forget(const Tensor& constant) const {
  if (constant.is_constant()) runtime_->Forget(constant);
}

std::vector<StepInfo> Eager::Explain(const Op& op, const std::vector<Tensor>& inputs) const {
  return internal::CatchingBadAlloc([&] {
    internal::Runtime& runtime = runtime_->Current();
    const std::vector<const Tensor*> addresses = internal::Addresses(inputs);
    const auto plan = FindPlan(runtime, KeySetter(op), [&] { return op; }, addresses, {});
    if (plan->cut()) return InStages(runtime, op, addresses).Explain(inputs);
    internal::Explanation explanation(inputs.size());
    explanation.Append(*plan);
    return explanation.steps();
  });
}

}  // namespace oarlock
