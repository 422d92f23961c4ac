#include "oarlock/framework/graph/transcript.h"

#include <algorithm>

namespace oarlock::internal {

using ActionKind = Transcript::Action::Kind;

Replay::Replay(const Transcript& transcript, Rebinder& rebinder, std::span<const Value> operands,
               const Options* options, bool differentiated)
    : transcript_(transcript),
      rebinder_(rebinder),
      operands_(operands),
      options_(options),
      differentiated_(differentiated) {
  inputs_.Reserve(operands.size());
  for (const Value operand : operands) {
    const Tensor* known = constant(operand);
    known != nullptr ? inputs_.Add(type(operand), *known) : inputs_.Add(type(operand));
  }
}

const Transcript::Seen& Replay::SeenOf(Value value) const {
  Rebinder::Require(static_cast<size_t>(value.id) < transcript_.values.size());
  return transcript_.values[value.id];
}

Value Replay::in(int i) const {
  Rebinder::Require(static_cast<size_t>(i) < operands_.size());
  return operands_[i];
}

const TensorType& Replay::type(Value value) const {
  const Variable<TensorType> type = SeenOf(value).type;
  return type ? rebinder_[type] : throw DoesNotFit();
}

const Tensor* Replay::constant(Value value) const {
  const std::optional<Variable<Tensor>>& constant = SeenOf(value).constant;
  if (!constant) throw DoesNotFit();
  return *constant ? &rebinder_[*constant] : nullptr;
}

const Op& Replay::op(Value value) const {
  const Variable<KeyedOp> op = SeenOf(value).op;
  return op ? rebinder_[op].op : throw DoesNotFit();
}

const std::vector<Value>& Replay::inputs(Value value) const {
  const std::optional<std::vector<Value>>& inputs = SeenOf(value).inputs;
  return inputs ? *inputs : throw DoesNotFit();
}

bool Replay::needs_exact(Value value) const {
  const std::optional<bool> exact = SeenOf(value).needs_exact;
  return exact ? *exact : throw DoesNotFit();
}

std::vector<Value> Replay::All(std::string_view label) const {
  for (const auto& [name, values] : transcript_.labels) {
    if (name == label) return values;
  }
  throw DoesNotFit();
}

const Transcript::Action& Replay::Next(ActionKind kind, const std::vector<Value>& inputs) {
  Rebinder::Require(!finished());
  const Transcript::Action& action = transcript_.actions[next_++];
  Rebinder::Require(action.kind == kind && action.inputs == inputs);
  return action;
}

std::vector<Value> Replay::AddMany(const Op& op, std::vector<Value> inputs) {
  const Transcript::Action& action = Next(ActionKind::kAdd, inputs);
  const Op& old = rebinder_[action.op].op;
  Rebinder::Require(op.model().type() == old.model().type() && op.name() == old.name());
  rebinder_.Set(action.op, KeyedOp(op));
  rebinder_.RunUpTo(action.rules_end);
  if (action.ends_stage) throw StageEnded();
  return action.results;
}

Value Replay::Add(const Op& op, std::vector<Value> inputs) {
  return AddMany(op, std::move(inputs))[0];
}

Value Replay::Constant(const Tensor& tensor) {
  const Value result = Next(ActionKind::kConstant, {}).results[0];
  const Transcript::Seen& seen = SeenOf(result);
  rebinder_.Set(seen.type, tensor.desc().type());
  rebinder_.Set(seen.constant.value_or(Variable<Tensor>()), tensor.AsConstant());
  return result;
}

Tensor Replay::Known(Value value) {
  const Transcript::Action& action = Next(ActionKind::kKnown, {value});
  if (const Tensor* known = constant(value)) return known->ToRowMajor();
  const bool was_empty = !action.answer && !action.ends_stage;
  Rebinder::Require(type(value).dims.Contains(0) == was_empty);
  if (action.ends_stage) throw StageEnded();
  return was_empty ? Tensor::Empty(type(value).dtype, type(value).dims) : rebinder_[action.answer];
}

std::vector<Value> Replay::Call(const Op& op, std::vector<Value> inputs) {
  const Transcript::Action& action = Next(ActionKind::kCall, inputs);
  rebinder_.Set(action.op, KeyedOp(op));
  if (action.ends_stage) throw StageEnded();
  return action.results;
}

Value Replay::NumberOfRun() { return Next(ActionKind::kNumberOfRun, {}).results[0]; }

Value Transcriber::Local(Value value) {
  const auto [entry, fresh] = locals_.emplace(value.id, Value{static_cast<int>(locals_.size())});
  if (fresh) transcript_.values.emplace_back();
  return entry->second;
}

std::vector<Value> Transcriber::Locals(const std::vector<Value>& values) {
  std::vector<Value> locals = values;
  for (Value& value : locals) value = Local(value);
  return locals;
}

void Transcriber::SawType(Value value) {
  Transcript::Seen& seen = SeenOf(value);
  if (!seen.type) seen.type = TypeVariable(graph_[value], shapes_);
}

void Transcriber::SawConstant(Value value) {
  Transcript::Seen& seen = SeenOf(value);
  if (!seen.constant) seen.constant = ConstantVariable(graph_[value], shapes_);
}

void Transcriber::SawOp(Value value) {
  Transcript::Seen& seen = SeenOf(value);
  if (!seen.op) seen.op = OpVariable(*graph_.Producer(value), shapes_);
}

void Transcriber::SawInputs(Value value) {
  std::vector<Value> inputs = Locals(graph_.Producer(value)->inputs);
  SeenOf(value).inputs = std::move(inputs);
}

void Transcriber::SawNeedsExact(Value value) {
  SeenOf(value).needs_exact = graph_.Producer(value)->needs_exact;
}

void Transcriber::SawLabel(std::string_view label, const std::vector<Value>& values) {
  const auto has_label = [&](const auto& entry) { return entry.first == label; };
  if (std::ranges::none_of(transcript_.labels, has_label))
    transcript_.labels.emplace_back(label, Locals(values));
}

void Transcriber::Did(Transcript::Action action) {
  for (std::vector<Value>* values : {&action.inputs, &action.results}) {
    for (Value& value : *values) {
      SawType(value);
      SawConstant(value);
      value = Local(value);
    }
  }
  action.rules_end = shapes_.num_rules();
  transcript_.actions.push_back(std::move(action));
}

OpKey Transcriber::Key(bool is_built_in) const {
  // A size that varies may have been read from a large constant, whose values then do matter.
  const bool hides_weights =
      is_built_in && std::ranges::none_of(transcript_.values, [](const Transcript::Seen& seen) {
        return seen.constant && seen.constant->varies;
      });
  const auto code_of = [&](Variable<Tensor> constant) {
    if (!hides_weights || !constant) return constant.code();
    const Tensor& tensor = shapes_[constant];
    const bool is_weight = IsFloat(tensor.dtype()) && tensor.size() > kSmallConstant;
    return is_weight ? shapes_.Intern(tensor.desc(), /*varies=*/false).code() : constant.code();
  };
  OpKey key;
  key.Reset(typeid(Transcript));
  key.Add(transcript_.values.size(), transcript_.labels.size());
  for (const auto& [type, constant, op, inputs, needs_exact] : transcript_.values) {
    key.Add(type.code(), constant ? code_of(*constant) : -3, op.code(), inputs.has_value(),
            needs_exact.has_value(), needs_exact.value_or(false));
    if (inputs) key.Add(*inputs);
  }
  for (const auto& [label, values] : transcript_.labels) key.Add(label, values);
  for (const Transcript::Action& action : transcript_.actions)
    key.Add(action.kind, action.inputs, action.results, action.op.code());
  return key;
}

void Transcriber::Define(std::vector<AnyVariable> more,
                         std::function<void(const Transcript&, Rebinder&)> replay) && {
  for (const Transcript::Seen& seen : transcript_.values)
    more.insert(more.end(), {seen.type, seen.constant.value_or(Variable<Tensor>()), seen.op});
  for (const Transcript::Action& action : transcript_.actions)
    more.insert(more.end(), {action.op, action.answer});
  if (std::ranges::none_of(more, &AnyVariable::varies)) return;
  shapes_.Define(rule_, more,
                 [transcript = std::move(transcript_), replay = std::move(replay)](Rebinder& r) {
                   replay(transcript, r);
                 });
}

}  // namespace oarlock::internal
