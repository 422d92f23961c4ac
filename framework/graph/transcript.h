// Lowerings and patterns are ordinary code that sees concrete dims, and a host may have written
// them. So the only way to learn what they do for new shapes is to call them again. A transcript
// says what one such call saw of the graph and what it added. A replay calls the code again without
// the graph: it answers from the transcript's variables, and checks that the same ops are added in
// the same places. Their attributes may differ, and become the variables' new values.

#ifndef OARLOCK_FRAMEWORK_GRAPH_TRANSCRIPT_H_
#define OARLOCK_FRAMEWORK_GRAPH_TRANSCRIPT_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/graph/graph.h"

namespace oarlock::internal {

// In a transcript, a Value is an index into `values`.
struct Transcript {
  // What the code saw of one value. The rest is left unset.
  struct Seen {
    Variable<TensorType> type;
    std::optional<Variable<Tensor>> constant;  // It holds no variable if the value is not constant.
    Variable<KeyedOp> op;
    std::optional<std::vector<Value>> inputs;
    std::optional<bool> needs_exact;
  };
  // One call that changed the graph, or that asked for data.
  struct Action {
    enum class Kind : uint8_t { kAdd, kConstant, kKnown, kCall, kNumberOfRun };
    Kind kind;
    std::vector<Value> inputs;
    std::vector<Value> results;
    Variable<KeyedOp> op;
    Variable<Tensor> answer;  // This is the answer to kKnown, if an earlier stage computed it.
    int rules_end = 0;        // The rules before this one had been recorded when the call returned.
    bool ends_stage = false;
  };

  std::vector<Seen> values;
  std::vector<std::pair<std::string, std::vector<Value>>> labels;
  std::vector<Action> actions;
};

// Calls the recorded code again. It must give what it gave before, or else throw DoesNotFit.
class Replay final : public LowerBuilder, public Match, public Rewriter {
 public:
  // `operands` are the inputs of the op that is being lowered. A pattern has `options` instead.
  Replay(const Transcript& transcript, Rebinder& rebinder, std::span<const Value> operands,
         const Options* options, bool differentiated);

  // The recorded call ended its stage here, and so must this one.
  struct StageEnded {};
  bool finished() const { return next_ == transcript_.actions.size(); }

  const Inputs& inputs() const override { return inputs_; }
  Value in(int i) const override;
  const TensorType& type(Value value) const override;
  const Tensor* constant(Value value) const override;
  std::vector<Value> AddMany(const Op& op, std::vector<Value> inputs) override;
  Value Add(const Op& op, std::vector<Value> inputs) override;
  Value Constant(const Tensor& tensor) override;
  Tensor Known(Value value) override;
  std::vector<Value> Call(const Op& op, std::vector<Value> inputs) override;
  Value NumberOfRun() override;
  bool differentiated() const override { return differentiated_; }
  GraphBuilder& graph_builder() override { throw DoesNotFit(); }

  std::vector<Value> All(std::string_view label) const override;
  const Op& op(Value value) const override;
  const std::vector<Value>& inputs(Value value) const override;
  const Options& options() const override { return *options_; }
  bool needs_exact(Value value) const override;
  bool dims_vary() const override { return dims_vary_; }
  void set_dims_vary(bool vary) { dims_vary_ = vary; }

 private:
  const Transcript::Seen& SeenOf(Value value) const;
  // Takes the next action, which must be of this kind and on these inputs.
  const Transcript::Action& Next(Transcript::Action::Kind kind, const std::vector<Value>& inputs);

  const Transcript& transcript_;
  Rebinder& rebinder_;
  std::span<const Value> operands_;
  const Options* options_;
  bool differentiated_;
  bool dims_vary_ = false;
  Inputs inputs_;
  size_t next_ = 0;
};

// Writes the transcript of one call. Its methods take the graph's values.
class Transcriber {
 public:
  // The rule takes its place in the order now.
  Transcriber(const Graph& graph, ShapeRecorder& shapes)
      : graph_(graph), shapes_(shapes), rule_(shapes.Reserve()) {}

  // These return what stands for values in the transcript.
  Value Local(Value value);
  std::vector<Value> Locals(const std::vector<Value>& values);

  void SawType(Value value);
  void SawConstant(Value value);
  void SawOp(Value value);
  void SawInputs(Value value);
  void SawNeedsExact(Value value);
  void SawLabel(std::string_view label, const std::vector<Value>& values);
  // The code may look at the type and the constant of an action's inputs and results.
  void Did(Transcript::Action action);

  // Returns a key that is equal for equal transcripts. Oarlock's own code never weighs the values
  // of weights against a shape, so if it did the same for two sets of weights, it does so for all
  // shapes. Its key therefore has only the dims and layouts of weights, and a network's layers
  // share their rules.
  OpKey Key(bool is_built_in) const;

  // Adds the rule `replay(transcript, rebinder)`, which also depends on `more`, unless nothing that
  // it touches varies.
  void Define(std::vector<AnyVariable> more,
              std::function<void(const Transcript&, Rebinder&)> replay) &&;

 private:
  Transcript::Seen& SeenOf(Value value) { return transcript_.values[Local(value).id]; }

  const Graph& graph_;
  ShapeRecorder& shapes_;
  int rule_;
  Transcript transcript_;
  std::map<int, Value> locals_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_TRANSCRIPT_H_
