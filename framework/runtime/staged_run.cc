#include "oarlock/framework/runtime/staged_run.h"

#include <chrono>
#include <utility>

#include "oarlock/framework/graph/loop.h"
#include "oarlock/framework/runtime/executor.h"
#include "oarlock/framework/runtime/loop_runner.h"

namespace oarlock::internal {
namespace {

// Copies a tensor to a constant in memory of its own. A plan that is found by a constant's elements
// must not point into memory that the caller may free.
Tensor Detached(const Tensor& tensor) {
  return tensor.CopyTo(Layout::RowMajor(tensor.dims())).AsConstant();
}

// A loop is one step to `explain` and to an observer, whatever its body holds.
StepInfo InfoOfLoop(const Cut& cut, const std::vector<Tensor>& operands,
                    const std::vector<Tensor>& results) {
  StepInfo info{.op = "loop", .name = cut.name, .backend = "runtime", .kernel = "loop"};
  for (const Tensor& operand : operands) info.inputs.push_back(operand.desc());
  for (const Tensor& result : results) info.outputs.push_back(result.desc());
  return info;
}

}  // namespace

StagedRun::StagedRun(const StagedProgram& program, Runtime& runtime,
                     std::vector<const Tensor*> inputs, const std::function<bool()>& cancelled,
                     std::vector<int> kept)
    : program_(program),
      runtime_(runtime),
      cancelled_(cancelled),
      kept_(std::move(kept)),
      stage_(&program.first_stage()),
      inputs_(std::move(inputs)) {}

std::shared_ptr<const Plan> StagedRun::FindPlan() const {
  PlanKey key{.outputs = {.kept = kept_}, .calls = stage_->calls.size()};
  key.inputs.reserve(inputs_.size());
  for (const Tensor* input : inputs_)
    key.inputs.push_back(stage_->is_inner ? TensorKey::ByValueIfSmall(*input) : TensorKey(*input));
  for (const auto& [question, answer] : known_)
    key.answers.emplace_back(question, TensorKey::ByValue(answer));

  PlanCache& cache = runtime_.plans();
  const PlanCache::StageId stage{&program_, stage_->first_node};
  std::shared_ptr<const Plan> plan = cache.Find(stage, key);
  if (plan != nullptr) return plan;

  const Signature signature{*stage_, inputs_, known_, key.outputs};
  for (const std::shared_ptr<const Plan>& related : cache.FindRelated(stage, key)) {
    plan = Rebind(*related, signature, runtime_.context());
    if (plan != nullptr) break;
  }
  if (plan == nullptr) plan = Compile(program_, signature, runtime_.context());
  cache.Keep(stage, std::move(key), plan);
  return plan;
}

const Plan& StagedRun::RunToLastStage(const StepObserver* observer, Explanation* explanation) {
  for (;;) {
    StopIfCancelled(cancelled_);
    plan_ = FindPlan();
    if (explanation != nullptr) explanation->Append(*plan_);
    if (!plan_->cut()) return *plan_;
    Advance(observer, explanation);
  }
}

void StagedRun::RunStage(std::vector<Tensor>& outputs, const StepObserver* observer) const {
  runtime_.Run(*plan_, inputs_, outputs, observer, cancelled_);
}

void StagedRun::Advance(const StepObserver* observer, Explanation* explanation) {
  const Cut& cut = *plan_->cut();
  std::vector<Tensor> outputs;
  RunStage(outputs, observer);
  for (Tensor& tensor : outputs) {
    if (tensor.is_constant() && tensor.size() <= kSmallConstant) tensor = Detached(tensor);
  }
  const std::vector<Tensor> operands(outputs.end() - cut.operands, outputs.end());
  outputs.resize(outputs.size() - cut.operands);
  live_ = std::move(outputs);
  if (cut.next.first_node != stage_->first_node) {
    known_.clear();
    results_.clear();
  }

  if (cut.call) {
    const auto start = std::chrono::steady_clock::now();
    const std::vector<Tensor> results =
        RunLoop(cut.call->As<LoopOp>(), cut.name, operands, runtime_, cancelled_);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    if (observer != nullptr) (*observer)(InfoOfLoop(cut, operands, results), results, took.count());
    if (explanation != nullptr) explanation->AppendCall(InfoOfLoop(cut, operands, results));
    results_.insert(results_.end(), results.begin(), results.end());
  } else {
    known_[cut.question] = Detached(operands[0]);
  }

  inputs_ = Addresses(live_);
  for (const Tensor& result : results_) inputs_.push_back(&result);
  previous_plan_ = plan_;
  stage_ = &cut.next;
}

}  // namespace oarlock::internal
