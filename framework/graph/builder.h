#ifndef OARLOCK_FRAMEWORK_GRAPH_BUILDER_H_
#define OARLOCK_FRAMEWORK_GRAPH_BUILDER_H_

#include <atomic>
#include <deque>
#include <exception>
#include <map>
#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/graph/graph.h"

namespace oarlock::internal {

// Computes an op on constants. It returns a tensor that is not defined to leave the op as it is.
using FoldFunction =
    std::function<Tensor(const Op&, const std::vector<Tensor>& inputs, const TensorType& output)>;

// Each call of LowerBuilder::Known is a question, numbered in the order of asking. These are the
// answers that earlier stages of a run have computed.
using Answers = std::map<int, Tensor>;

// GraphBuilder::Add throws this when a lowering asks for a value that has yet to be computed.
struct ValueNeeded : std::exception {
  ValueNeeded(Value needed, int number) : value(needed), question(number) {}
  Value value;
  int question;
};

// Adds ops to a graph in their canonical form. Lowering, widening and folding go op by op, and not
// one after another over the whole graph, because an op's lowering may need a folded shape.
class GraphBuilder {
 public:
  GraphBuilder(const Registry& registry, int64_t max_tensor_bytes, FoldFunction fold = {})
      : registry_(registry), max_tensor_bytes_(max_tensor_bytes), fold_(std::move(fold)) {}

  Graph& graph() { return graph_; }

  // An input that the caller has marked constant is a known value too.
  Value AddInput(const Tensor& example, std::string name);
  Value AddConstant(const Tensor& tensor, std::string name);
  // Lowers the op and infers its outputs. An error names the op, the value and the inputs.
  std::vector<Value> Add(const Op& op, std::vector<Value> inputs, const std::string& name);

  // Gives the answers for the ops that are added from now on, and numbers their questions from 0.
  void UseAnswers(const Answers* answers) {
    answers_ = answers;
    questions_ = 0;
  }

  // Seeded random ops draw new values on each run, by the number of that run.
  struct RunCounter {
    std::shared_ptr<std::atomic<int64_t>> count;  // It belongs to the Session.
    std::optional<Value> number;                  // It is set once the graph has the number.
  };
  RunCounter& run_counter() { return run_counter_; }
  // Returns an i64 scalar that is 0 in the first run that asks for it, 1 in the next, and so on.
  Value NumberOfRun();

  // The gradient tape has the ops as they were added. Unlike the graph, it has the folded ones too.
  const std::deque<Node>& tape() const { return tape_; }

 private:
  class Lowering;

  void CheckSource(const Tensor& tensor, const std::string& name) const;
  std::vector<Value> AddCanonical(const Op& op, const std::vector<Value>& inputs,
                                  const std::string& name);
  Tensor Fold(const Op& op, const std::vector<Value>& inputs, const TensorType& output) const;

  const Registry& registry_;
  int64_t max_tensor_bytes_;
  FoldFunction fold_;
  Graph graph_;
  std::deque<Node> tape_;
  const Answers* answers_ = nullptr;
  int questions_ = 0;
  RunCounter run_counter_;
};

// Throws if a tensor of this type would pass the limit.
void CheckSize(const TensorType& type, int64_t max_tensor_bytes);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_BUILDER_H_
