#include "oarlock/framework/graph/builder.h"

#include <algorithm>

#include "oarlock/framework/graph/transcript.h"
#include "oarlock/framework/ops/math/random.h"
#include "oarlock/framework/ops/quantized/quantize.h"
#include "oarlock/framework/ops/tensor/cast.h"
#include "oarlock/framework/ops/tensor/slice.h"

namespace oarlock::internal {

// What a lowering did in the end, in the values of its transcript.
struct LoweringOutcome {
  std::vector<Value> operands;
  std::vector<Value> results;
  bool stayed = false;  // The op was canonical, so it wrote `results` itself or was folded.
  bool differentiated = false;
};

namespace {

// Lowers an op again for new shapes, and sets the types of its outputs or its folded value.
void LowerAgain(const Op& op, const LoweringOutcome& outcome, const Transcript& transcript,
                Rebinder& r) {
  Replay replay(transcript, r, outcome.operands, /*options=*/nullptr, outcome.differentiated);
  Lowered lowered;
  try {
    lowered = LowerOp(op, replay, r.context());
  } catch (const Replay::StageEnded&) {
    return;
  }
  Rebinder::Require(replay.finished() && lowered.results.empty() == outcome.stayed);
  if (!outcome.stayed) return Rebinder::Require(lowered.results == outcome.results);

  Rebinder::Require(lowered.types.size() == outcome.results.size());
  for (size_t i = 0; i < lowered.types.size(); ++i)
    r.Set(transcript.values[outcome.results[i].id].type, lowered.types[i]);
  const Variable<Tensor> constant =
      transcript.values[outcome.results[0].id].constant.value_or(Variable<Tensor>());
  if (!constant) return;
  std::vector<Tensor> constants;
  constants.reserve(outcome.operands.size());
  for (const Value operand : outcome.operands) constants.push_back(*replay.constant(operand));
  std::vector<Tensor> folded = r.context().fold(op, constants, lowered.types);
  Rebinder::Require(!folded.empty() && folded[0].size() <= kMostFoldedGrowth);
  r.Set(constant, std::move(folded[0]));
}

// Says whether a result that follows from the shapes looks like sizes, such as a shape or a list of
// pads. Only those are folded for each new shape. A mask or a table of positions is cheaper as a
// step.
bool LooksLikeSizes(const TensorType& result, int64_t elements_read) {
  constexpr int64_t kMostSizes = 64;
  const int64_t count = NumElements(result.dims);
  return count <= 1 ||
         (result.rank() <= 2 && count <= std::clamp<int64_t>(elements_read, kMaxRank, kMostSizes));
}

bool WidensWeights(const Op& op, const TensorType& from, const TensorType& to) {
  // A smaller matrix gains nothing from staying in 16 bits.
  constexpr int64_t kLeastHalves = 1 << 14;
  if (op.TryAs<Dequantize>() != nullptr) return to.rank() >= 2 && Is8Bit(from.dtype);
  if (op.TryAs<DequantizeBlocks>() != nullptr) return to.rank() == 2;
  return op.TryAs<Cast>() != nullptr && IsHalf(from.dtype) && to.dtype == DType::kF32 &&
         to.rank() == 2 && NumElements(to.dims) >= kLeastHalves;
}

}  // namespace

// What one op's Lower sees. The ops that it adds are named after that op. If the op or its inputs
// vary, its calls are transcribed, unless an equal lowering has been recorded already.
class GraphBuilder::Lowering final : public LowerBuilder {
 public:
  Lowering(GraphBuilder& builder, const Request& request)
      : builder_(builder),
        request_(request),
        saw_sizes_(request.saw_sizes),
        asked_before_(builder.questions_about_data_) {
    const Graph& graph = builder.graph_;
    varies_ = request.variable.varies;
    inputs_.Reserve(request.inputs.size());
    for (const Value value : request.inputs) {
      inputs_.Add(graph[value].type, graph[value].constant);
      varies_ = varies_ || graph[value].varying_type;
    }
    varies_ = varies_ && !request.op.model().ignores_shapes();
    if (varies_) BeginTranscript();
  }

  bool varies() const { return varies_; }

  // Adds the rule that replays this lowering. `results` are empty if it ended the stage.
  void Record(const std::vector<Value>& results, bool stayed) {
    if (!transcriber_) return;
    for (const Value result : results) {
      transcriber_->SawType(result);
      transcriber_->SawConstant(result);
    }
    const LoweringOutcome outcome{transcriber_->Locals(request_.inputs),
                                  transcriber_->Locals(results), stayed, differentiated()};
    // A lowering that asked about data needs a rule of its own, since the next gets other data.
    if (builder_.questions_about_data_ == asked_before_) {
      ShapeRecorder& shapes = builder_.shapes_;
      shapes.Entry(key_);
      OpKey whole = transcriber_->Key(is_built_in());
      whole.Add(op_.code(), outcome.operands, outcome.results, stayed);
      if (shapes.Has(whole)) return;
      shapes.Entry(whole);
    }
    std::move(*transcriber_).Define({op_}, [op = op_, outcome](const Transcript& t, Rebinder& r) {
      LowerAgain(r[op].op, outcome, t, r);
    });
  }

  const Inputs& inputs() const override { return inputs_; }
  Value in(int i) const override { return request_.inputs.at(i); }
  const TensorType& type(Value value) const override { return builder_.graph_[value].type; }
  const Tensor* constant(Value value) const override { return builder_.graph_.Constant(value); }
  bool differentiated() const override { return builder_.traits_.differentiated; }

  std::vector<Value> AddMany(const Op& op, std::vector<Value> inputs) override {
    Action action{.kind = Action::Kind::kAdd, .inputs = std::move(inputs)};
    if (varies_) action.op = builder_.VariableFor(op, action.inputs, saw_sizes_);
    return Perform(action, [&] {
      return builder_.AddCanonical(
          {op, action.op, action.inputs, NextName(), saw_sizes_, is_built_in()});
    });
  }

  // Lowerings give sizes as i64. Any other constant is taken to be the same for all shapes, so that
  // weights which it is combined with are still folded. If it does change, the plan does not fit.
  Value Constant(const Tensor& tensor) override {
    const bool sizes = varies_ && !tensor.is_constant() && tensor.dtype() == DType::kI64 &&
                       tensor.size() <= kMostFoldedGrowth;
    Action action{Action::Kind::kConstant};
    return Perform(action,
                   [&] { return std::vector{builder_.AddConstant(tensor, NextName(), sizes)}; })[0];
  }

  Tensor Known(Value value) override {
    const int question = builder_.questions_++;
    const GraphValue& info = builder_.graph_[value];
    Tensor known;
    Action action{.kind = Action::Kind::kKnown, .inputs = {value}};
    Perform(action, [&] {
      if (info.constant.defined()) {
        known = info.constant.ToRowMajor();
      } else if (info.type.dims.Contains(0)) {
        known = Tensor::Empty(info.type.dtype, info.type.dims);
      } else {
        action.answer = AnswerTo(question, {value}).known;
        known = builder_.shapes_[action.answer];
        builder_.known_[value.id] = action.answer;
      }
      return std::vector<Value>();
    });
    saw_sizes_ = saw_sizes_ || info.varying_constant || action.answer;
    return known;
  }

  std::vector<Value> Call(const Op& op, std::vector<Value> inputs) override {
    const int question = builder_.questions_++;
    Action action{.kind = Action::Kind::kCall, .inputs = std::move(inputs)};
    action.op = builder_.shapes_.Intern(KeyedOp(op), /*varies=*/false);
    return Perform(action, [&] { return AnswerTo(question, action.inputs, op).results; });
  }

  Value NumberOfRun() override {
    Action action{Action::Kind::kNumberOfRun};
    return Perform(action, [&] { return std::vector{builder_.NumberOfRun()}; })[0];
  }

  GraphBuilder& graph_builder() override {
    builder_.shapes_.Abandon();
    return builder_;
  }

 private:
  using Action = Transcript::Action;

  bool is_built_in() const { return request_.is_built_in || request_.op.model().is_imported(); }

  void BeginTranscript() {
    ShapeRecorder& shapes = builder_.shapes_;
    op_ = request_.variable ? request_.variable : shapes.Intern(KeyedOp(request_.op), false);
    key_.Reset(typeid(Lowering));
    key_.Add(op_.code(), saw_sizes_);
    std::map<int, int> places;  // It matters which inputs are one and the same value.
    for (const Value input : request_.inputs) {
      const GraphValue& info = builder_.graph_[input];
      key_.Add(TypeVariable(info, shapes).code(), ConstantVariable(info, shapes).code(),
               places.emplace(input.id, places.size()).first->second);
    }
    if (shapes.Has(key_)) return;
    Transcriber& transcriber = transcriber_.emplace(builder_.graph_, shapes);
    for (const Value input : request_.inputs) {
      transcriber.SawType(input);
      transcriber.SawConstant(input);
    }
  }

  // Does the work of an action, and transcribes it even if it ends the stage.
  std::vector<Value> Perform(Action& action, FunctionRef<std::vector<Value>()> work) {
    try {
      action.results = work();
    } catch (const ValueNeeded&) {
      action.ends_stage = true;
      if (transcriber_) transcriber_->Did(action);
      Record({}, /*stayed=*/false);
      throw;
    }
    if (transcriber_) transcriber_->Did(action);
    return action.results;
  }

  // An answer may differ in the next run, so the op's lowering depends on something that varies
  // even if its inputs do not. Such inputs come only from ops on constants that could not be
  // folded.
  const Answer& AnswerTo(int question, const std::vector<Value>& values,
                         const std::optional<Op>& call = {}) {
    ++builder_.questions_about_data_;
    const Answers* answers = builder_.answers_;
    if (answers == nullptr || !answers->contains(question))
      throw ValueNeeded(question, values, call);
    if (!varies_) builder_.shapes_.Abandon();
    return answers->at(question);
  }

  std::string NextName() { return StrCat(request_.name, "/", added_++); }

  GraphBuilder& builder_;
  const Request& request_;
  Inputs inputs_;
  int added_ = 0;
  bool varies_;
  bool saw_sizes_;
  int asked_before_;
  Variable<KeyedOp> op_;
  OpKey key_;
  std::optional<Transcriber> transcriber_;
};

Value GraphBuilder::MarkSource(Value value, bool varies) {
  GraphValue& info = graph_[value];
  try {
    CheckSize(info.type, context_.options.max_tensor_bytes);
  } catch (const Error& error) {
    Fail(error.code(), Quoted(info.name), ": ", error.what());
  }
  if (varies) info.varying_type = shapes_.Intern(info.type, true);
  if (varies && info.constant.defined())
    info.varying_constant = shapes_.Intern(info.constant, true);
  return value;
}

Value GraphBuilder::AddInput(const Tensor& example, std::string name, bool varies) {
  return MarkSource(graph_.AddInput(example.desc().type(), std::move(name),
                                    example.is_constant() ? example : Tensor()),
                    varies);
}

Value GraphBuilder::AddConstant(const Tensor& tensor, std::string name, bool varies) {
  return MarkSource(graph_.AddConstant(tensor, std::move(name)), varies);
}

// An op on weights alone, such as the reshape that gives them another rank, is taken to be the same
// for all shapes, so that it is folded. Expand is how a lowering fills a tensor of a given shape.
Variable<KeyedOp> GraphBuilder::VariableFor(const Op& op, const std::vector<Value>& inputs,
                                            bool saw_sizes) {
  // No rule would notice a change to an op that is never replayed.
  if (op.model().ignores_shapes()) return shapes_.Intern(KeyedOp(op), /*varies=*/false);
  const bool on_weights = std::ranges::all_of(inputs, [&](Value input) {
    return graph_[input].constant.defined() && !graph_[input].varying_constant;
  });
  return shapes_.Intern(KeyedOp(op), !on_weights || saw_sizes || op.TryAs<Expand>() != nullptr);
}

std::vector<Value> GraphBuilder::AddCanonical(const Request& request) {
  const int first_new = graph_.num_values();
  const auto taped = std::ssize(tape_);
  Lowering lowering(*this, request);
  const Lowered lowered = LowerOp(request.op, lowering, context_);
  const bool stayed = lowered.results.empty();
  const std::vector<Value> results =
      stayed ? AddAsItIs(request, lowered.types, lowering.varies()) : lowered.results;
  OARLOCK_ENFORCE(std::ssize(results) == request.op.model().arity().outputs,
                  "Lower and kArity disagree on the number of outputs");
  lowering.Record(results, stayed);

  if (lowered.is_taped_whole) tape_.erase(tape_.begin() + taped, tape_.end());
  if (stayed || lowered.is_taped_whole) tape_.push_back({request.op, request.inputs, results});
  for (size_t i = 0; !stayed && i < results.size(); ++i) {
    if (results[i].id >= first_new) graph_.Rename(results[i], OutputName(request.name, i));
  }
  return results;
}

// A canonical op becomes a constant if it can, and else a node.
std::vector<Value> GraphBuilder::AddAsItIs(const Request& request,
                                           const std::vector<TensorType>& types, bool varies) {
  std::vector<Value> constants;
  for (const Tensor& folded : Fold(request, types, varies))
    constants.push_back(AddConstant(folded, OutputName(request.name, constants.size()), varies));
  if (!constants.empty()) return constants;
  GraphNode& node = graph_.AddNode(request.op, request.inputs, types, request.name);
  if (request.variable.varies) node.varying_op = request.variable;
  for (const Value output : node.outputs) {
    if (varies) graph_[output].varying_type = shapes_.Intern(graph_[output].type, true);
  }
  return node.outputs;
}

// Returns all the outputs, or none.
std::vector<Tensor> GraphBuilder::Fold(const Request& request,
                                       const std::vector<TensorType>& outputs, bool varies) const {
  const std::vector<Value>& inputs = request.inputs;
  const auto known = [&](Value input) { return graph_[input].constant.defined(); };
  if (!context_.fold || !std::ranges::all_of(inputs, known)) return {};
  // Narrow weights stay as they are for the patterns. The planner folds those that none took.
  if (!inputs.empty() && WidensWeights(request.op, graph_[inputs[0]].type, outputs[0])) return {};
  std::vector<Tensor> constants;
  constants.reserve(inputs.size());
  int64_t read = 0;
  for (const Value input : inputs) read += constants.emplace_back(graph_[input].constant).size();
  if (varies && (outputs.size() > 1 || !LooksLikeSizes(outputs[0], read))) return {};
  return context_.fold(request.op, constants, outputs);
}

std::vector<Value> GraphBuilder::Add(const Op& op, std::vector<Value> inputs,
                                     const std::string& name, Variable<KeyedOp> variable,
                                     bool is_built_in) {
  for (Value& input : inputs) input = graph_.Current(input);
  try {
    return AddCanonical({op, variable, inputs, name, /*saw_sizes=*/false, is_built_in});
  } catch (const Error& error) {
    constexpr size_t kMostShown = 8;
    std::vector<std::string> types;
    for (size_t i = 0; i < inputs.size() && i <= kMostShown; ++i)
      types.push_back(i < kMostShown ? ToString(graph_[inputs[i]].type) : "...");
    Fail(error.code(), op.name(), " ", Quoted(name), " on ", Join(types), ": ", error.what());
  }
}

void GraphBuilder::Replace(Value old, Value value) {
  graph_.Replace(old, value);
  const GraphValue& replacement = graph_[graph_.Current(value)];
  if (graph_[old].varying_type == replacement.varying_type) return;
  shapes_.Assume([](const TensorType& a, const TensorType& b) { return a == b; },
                 TypeVariable(graph_[old], shapes_), TypeVariable(replacement, shapes_));
}

void GraphBuilder::FixAttributes(const GraphNode& node) {
  if (!node.varying_op) return;
  shapes_.Assume([](const KeyedOp& a, const KeyedOp& b) { return Same(a, b); }, node.varying_op,
                 shapes_.Intern(KeyedOp(node.op), /*varies=*/false));
}

Value GraphBuilder::AsKnown(Value value) {
  const auto found = known_.find(value.id);
  if (found == known_.end() || shapes_[found->second].size() > kSmallConstant) return value;
  return AddConstant(shapes_[found->second], graph_[value].name, found->second.varies);
}

Value GraphBuilder::NumberOfRun() {
  if (!run_counter_.number) {
    const Value first = AddConstant(ScalarTensor(DType::kI64, 0), "first run");
    run_counter_.number = Add(RunNumber{run_counter_.count}, {first}, "run")[0];
  }
  return *run_counter_.number;
}

}  // namespace oarlock::internal
