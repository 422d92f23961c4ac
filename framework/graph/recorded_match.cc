#include "oarlock/framework/graph/recorded_match.h"

namespace oarlock::internal {
namespace {

// Passes each call on to a match or to the builder, and transcribes it if anything in the graph
// varies.
class RecordedMatch final : public Match, public Rewriter {
 public:
  RecordedMatch(GraphBuilder& builder, const Pattern& pattern, const Match& match,
                std::string_view name = "")
      : builder_(builder), is_built_in_(pattern.is_built_in), match_(match), name_(name) {
    if (builder.shapes().has_varying()) transcriber_.emplace(builder.graph(), builder.shapes());
  }

  Value Local(Value value) { return transcriber_ ? transcriber_->Local(value) : value; }

  // Adds the rule, unless there is an equal one. `again(replay)` says whether the code, which lies
  // at `code`, has the outcome that the two integers describe.
  void Record(const void* code, int argument, int outcome, std::function<bool(Replay&)> again) {
    if (!transcriber_) return;
    OpKey key = transcriber_->Key(is_built_in_);
    key.Add(code, argument, outcome);
    if (builder_.shapes().Has(key)) return;
    builder_.shapes().Entry(key);
    std::move(*transcriber_)
        .Define({}, [again = std::move(again), options = &options(), traits = builder_.traits()](
                        const Transcript& transcript, Rebinder& r) {
          Replay replay(transcript, r, {}, options, traits.differentiated);
          replay.set_dims_vary(traits.dims_vary());
          Rebinder::Require(again(replay) && replay.finished());
        });
  }

  std::vector<Value> All(std::string_view label) const override {
    std::vector<Value> values = match_.All(label);
    if (transcriber_) transcriber_->SawLabel(label, values);
    return values;
  }
  const TensorType& type(Value value) const override {
    return Saw(&Transcriber::SawType, value, match_.type(value));
  }
  const Tensor* constant(Value value) const override {
    return Saw(&Transcriber::SawConstant, value, match_.constant(value));
  }
  const Op& op(Value value) const override {
    return Saw(&Transcriber::SawOp, value, match_.op(value));
  }
  const std::vector<Value>& inputs(Value value) const override {
    return Saw(&Transcriber::SawInputs, value, match_.inputs(value));
  }
  bool needs_exact(Value value) const override {
    return Saw(&Transcriber::SawNeedsExact, value, match_.needs_exact(value));
  }
  const Options& options() const override { return match_.options(); }
  bool dims_vary() const override { return builder_.traits().dims_vary(); }

  Value Add(const Op& op, std::vector<Value> inputs) override {
    Transcript::Action action{.kind = Transcript::Action::Kind::kAdd, .inputs = inputs};
    for (Value& input : inputs) input = builder_.graph().Current(input);
    if (transcriber_) action.op = builder_.VariableFor(op, inputs);
    action.results =
        builder_.Add(op, std::move(inputs), StrCat(name_, "~", added_++), action.op, is_built_in_);
    if (transcriber_) transcriber_->Did(action);
    return action.results[0];
  }

 private:
  template <class T>
  T Saw(void (Transcriber::*note)(Value), Value value, T&& answer) const {
    if (transcriber_) (*transcriber_.*note)(value);
    return std::forward<T>(answer);
  }

  GraphBuilder& builder_;
  bool is_built_in_;
  const Match& match_;
  std::string_view name_;
  int added_ = 0;
  mutable std::optional<Transcriber> transcriber_;
};

}  // namespace

bool TestPredicate(GraphBuilder& builder, const Pattern& pattern, const Term::Predicate& predicate,
                   const Match& match, Value value) {
  RecordedMatch recorded(builder, pattern, match);
  const Value local = recorded.Local(value);
  const bool holds = predicate(recorded, value);
  recorded.Record(&predicate, local.id, holds ? 1 : 0, [&predicate, local, holds](Replay& replay) {
    return predicate(replay, local) == holds;
  });
  return holds;
}

std::string AskRefusal(GraphBuilder& builder, const Pattern& pattern, const Match& match) {
  if (!pattern.refusal) return "";
  RecordedMatch recorded(builder, pattern, match);
  std::string reason = pattern.refusal(recorded);
  const bool accepts = reason.empty();
  recorded.Record(&pattern.refusal, 0, accepts ? 1 : 0, [&pattern, accepts](Replay& replay) {
    return pattern.refusal(replay).empty() == accepts;
  });
  return reason;
}

Value CallRewrite(GraphBuilder& builder, const Pattern& pattern, const Match& match,
                  const std::string& name) {
  RecordedMatch recorded(builder, pattern, match, name);
  const Value result = pattern.rewrite(recorded, recorded);
  const Value local = recorded.Local(result);
  recorded.Record(&pattern.rewrite, 0, local.id, [&pattern, local](Replay& replay) {
    return pattern.rewrite(replay, replay) == local;
  });
  return result;
}

}  // namespace oarlock::internal
