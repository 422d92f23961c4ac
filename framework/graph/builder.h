#ifndef OARLOCK_FRAMEWORK_GRAPH_BUILDER_H_
#define OARLOCK_FRAMEWORK_GRAPH_BUILDER_H_

#include <atomic>
#include <deque>
#include <exception>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/graph/graph.h"
#include "oarlock/framework/graph/lowering.h"

namespace oarlock::internal {

// Each call of LowerBuilder::Known or LowerBuilder::Call is a question, numbered in the order of
// asking. Earlier stages of a run have computed these answers.
struct Answer {
  Variable<Tensor> known;      // This answers Known.
  std::vector<Value> results;  // These answer Call. They are inputs of the graph.
};
using Answers = std::map<int, Answer>;

// GraphBuilder::Add throws this when a lowering asks a question that has no answer yet.
struct ValueNeeded : std::exception {
  ValueNeeded(int number, std::vector<Value> needed, std::optional<Op> to_call = {})
      : question(number), values(std::move(needed)), call(std::move(to_call)) {}
  int question;
  // The answer is the one value here or, if `call` is set, the results of that op on these values.
  std::vector<Value> values;
  std::optional<Op> call;
};

// Adds ops to a graph in their canonical form, and records in a shape program what it did.
// Lowering, widening and folding go op by op, and not one after another over the whole graph,
// because an op's lowering may need a folded shape.
class GraphBuilder {
 public:
  // The registry and the options must outlive the builder.
  GraphBuilder(const Registry& registry, const Options& options, FoldFunction fold = {})
      : context_{registry, options, std::move(fold)} {}

  Graph& graph() { return graph_; }
  ShapeRecorder& shapes() { return shapes_; }

  // These describe the program as a whole. See LowerBuilder::differentiated and Match::dims_vary.
  struct Traits {
    bool differentiated = false;
    OpenDims open_dims = OpenDims::kNone;

    bool dims_vary() const { return open_dims != OpenDims::kNone; }
  };
  Traits& traits() { return traits_; }

  // An input that the caller has marked constant is a known value too. If `varies` is set, later
  // calls may give other dims or, for a constant, other elements.
  Value AddInput(const Tensor& example, std::string name, bool varies = false);
  Value AddConstant(const Tensor& tensor, std::string name, bool varies = false);
  // Lowers the op and infers its outputs. An error names the op, the value and the inputs. A
  // pattern's rewrite passes the op's variable, which it sets when it is replayed, and says whether
  // it is built in.
  std::vector<Value> Add(const Op& op, std::vector<Value> inputs, const std::string& name,
                         Variable<KeyedOp> variable = {}, bool is_built_in = false);
  // Returns the variable for an op that is added by code which has seen something that varies.
  Variable<KeyedOp> VariableFor(const Op& op, const std::vector<Value>& inputs,
                                bool saw_sizes = false);

  // Makes the readers of `old` read `value`, whose type must be the same for all shapes.
  void Replace(Value old, Value value);
  // A pass calls this for a node whose attributes it relies on. They may then not change.
  void FixAttributes(const GraphNode& node);

  // Gives the answers for the ops that are added from now on, and numbers their questions from 0.
  void UseAnswers(const Answers* answers) {
    answers_ = answers;
    questions_ = 0;
  }

  // Returns a small value as a constant if a lowering has been told its elements, so that later
  // ones need not end a stage to ask again. Returns any other value as it is.
  Value AsKnown(Value value);

  // Seeded random ops draw new values on each run, by the number of that run.
  struct RunCounter {
    std::shared_ptr<std::atomic<int64_t>> count;  // It belongs to the Session.
    std::optional<Value> number;                  // It is set once the graph has the number.
  };
  RunCounter& run_counter() { return run_counter_; }

  // The gradient tape has the ops as they were added. Unlike the graph, it has the folded ones too.
  const std::deque<Node>& tape() const { return tape_; }

 private:
  class Lowering;

  // One op on its way into the graph.
  struct Request {
    const Op& op;
    Variable<KeyedOp> variable;  // It is needed only if the op's attributes vary.
    const std::vector<Value>& inputs;
    const std::string& name;
    // It is set if the lowering that added the op has read sizes that vary, by way of Known.
    bool saw_sizes = false;
    bool is_built_in = false;  // It is set if no host's code has a part in lowering the op.
  };

  Value MarkSource(Value value, bool varies);
  std::vector<Value> AddCanonical(const Request& request);
  std::vector<Value> AddAsItIs(const Request& request, const std::vector<TensorType>& types,
                               bool varies);
  std::vector<Tensor> Fold(const Request& request, const std::vector<TensorType>& outputs,
                           bool varies) const;
  Value NumberOfRun();

  LoweringContext context_;
  Graph graph_;
  ShapeRecorder shapes_;
  Traits traits_;
  std::deque<Node> tape_;
  const Answers* answers_ = nullptr;
  int questions_ = 0;
  int questions_about_data_ = 0;  // It counts those, ever asked, that no constant answered.
  std::map<int, Variable<Tensor>> known_;  // The answers to Known, by the id of the value.
  RunCounter run_counter_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_BUILDER_H_
