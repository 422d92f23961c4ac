#include "oarlock/framework/runtime/session.h"

#include <algorithm>
#include <string>
#include <utility>

#include "oarlock/framework/runtime/staged_run.h"
#include "oarlock/layout/copy.h"

namespace oarlock {
namespace {

using internal::Quoted;

constexpr int kSessionPlans = 64;

// Two dims with the same symbol may differ, since exporters reuse names.
void CheckInput(const InputSpec& spec, const Tensor& input) {
  const bool fits = !spec.dims || (spec.is_optional && internal::IsNoValue(input.dims())) ||
                    std::ranges::equal(*spec.dims, input.dims(), [](int64_t declared, int64_t dim) {
                      return declared < 0 || declared == dim;
                    });
  OARLOCK_ENFORCE(fits && input.dtype() == spec.dtype, "input ", Quoted(spec.name), " must be ",
                  spec, ", not ", input.desc().type());
}

// Returns the address of each of the program's inputs, or null if the caller left it out.
std::vector<const Tensor*> GivenInputs(const Program& program, const std::vector<Tensor>& inputs) {
  std::vector<const Tensor*> given(program.inputs().size());
  OARLOCK_ENFORCE(inputs.size() <= given.size(), "the program takes ", given.size(),
                  " inputs, not ", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) given[i] = inputs[i].defined() ? &inputs[i] : nullptr;
  return given;
}

std::vector<const Tensor*> WithDefaults(const Program& program, std::vector<const Tensor*> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const InputSpec& spec = program.inputs()[i];
    OARLOCK_ENFORCE(inputs[i] != nullptr || spec.default_value.defined(), "input ",
                    Quoted(spec.name), " is missing");
    if (inputs[i] != nullptr) CheckInput(spec, *inputs[i]);
    if (inputs[i] == nullptr) inputs[i] = &spec.default_value;
  }
  return inputs;
}

std::vector<Tensor> TargetsOf(const RunOptions& options, const internal::Plan& plan, size_t count) {
  if (!options.place_output) return options.outputs;
  std::vector<Tensor> targets(count);
  for (size_t i = 0; i < count; ++i)
    targets[i] = options.place_output(i, plan.DescOfOutput(i).type());
  return targets;
}

// Returns those of the caller's tensors that the plan can write directly. The others are left
// undefined.
std::vector<Tensor> DirectTargets(const Program& program, const internal::Plan& plan,
                                  const std::vector<Tensor>& targets, const std::vector<int>& kept,
                                  std::span<const Tensor* const> inputs) {
  std::vector<Tensor> direct(program.output_names().size());
  OARLOCK_ENFORCE(targets.size() <= direct.size(), "the program has ", direct.size(),
                  " outputs, not ", targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    const Tensor& target = targets[i];
    if (!target.defined()) continue;
    const auto require = [&](bool holds, const auto&... fault) {
      OARLOCK_ENFORCE(holds, "output ", Quoted(program.output_names()[i]), fault...);
    };
    const auto overlaps = [&](const Tensor& other) { return internal::MayOverlap(target, other); };
    const TensorType type = plan.DescOfOutput(i).type();
    require(target.desc().type() == type, " is ", type, ", but the tensor given for it is ",
            target.desc().type());
    require(std::ranges::count(kept, i) == 0, " is kept by the state");
    require(!target.is_constant() && !internal::MayOverlapItself(target.desc()),
            " cannot be written to a constant, or to elements that overlap");
    // Two outputs may interleave without sharing an element, so they are only kept from being
    // direct.
    const bool is_apart = std::ranges::count_if(targets, overlaps) <= 1 &&
                          std::ranges::none_of(inputs, [&](auto* in) { return overlaps(*in); });
    if (is_apart && IsRowMajor(target.desc())) direct[i] = target;
  }
  return direct;
}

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
  return internal::CatchingBadAlloc([&] { return RunWith(inputs, {.observer = observer}); });
}

std::vector<Tensor> Session::RunWith(const std::vector<Tensor>& inputs,
                                     const RunOptions& options) const {
  return internal::CatchingBadAlloc([&] {
    internal::Runtime& runtime = runtime_->Current();
    const internal::ThreadScope threads = runtime.UseThreads();
    const StepObserver* observer = options.observer ? &options.observer : nullptr;
    State* state = options.state;
    const std::vector<int> kept = state ? state->KeptOutputs(program()) : std::vector<int>();
    std::vector<const Tensor*> given = GivenInputs(program(), inputs);
    if (state != nullptr) state->Supply(given);
    given = WithDefaults(program(), std::move(given));

    internal::StagedRun run(*program_, runtime, given, options.cancelled, kept);
    const internal::Plan& plan = run.RunToLastStage(observer);
    std::vector<Tensor> targets = TargetsOf(options, plan, program().output_names().size());
    std::vector<Tensor> outputs = DirectTargets(program(), plan, targets, kept, given);
    if (state != nullptr) state->LendBuffers(plan, run.inputs(), outputs);
    run.RunStage(outputs, observer);

    for (size_t i = 0; i < targets.size(); ++i) {
      Tensor& target = targets[i];
      if (!target.defined() || target.raw() == outputs[i].raw()) continue;
      internal::LayoutCopy(outputs[i].desc(), target.layout(), SizeOf(target.dtype()))(
          outputs[i].raw(), target.mutable_raw());
      outputs[i] = target;
    }
    if (state != nullptr) state->Update(plan, outputs);
    return outputs;
  });
}

std::vector<StepInfo> Session::Explain(const std::vector<Tensor>& inputs) const {
  return internal::CatchingBadAlloc([&] {
    internal::Explanation explanation(program().inputs().size());
    const std::function<bool()> never_cancelled;
    internal::StagedRun(*program_, runtime_->Current(),
                        WithDefaults(program(), GivenInputs(program(), inputs)), never_cancelled)
        .RunToLastStage(/*observer=*/nullptr, &explanation);
    return explanation.steps();
  });
}

}  // namespace oarlock
