#ifndef OARLOCK_FRAMEWORK_GRAPH_GRAPH_H_
#define OARLOCK_FRAMEWORK_GRAPH_GRAPH_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/graph/program.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal {

struct GraphValue {
  TensorType type;
  std::string name;
  Tensor constant;    // Defined if the value is known.
  int producer = -1;  // A node.
  Value replacement;
};

// What patterns did to a node, and what they could not.
struct Provenance {
  std::vector<std::string> patterns;
  std::vector<std::string> fused;
  std::vector<std::string> not_fused;
  // The node is, or stands for, a convolution or a matmul whose zeros and whole numbers must be
  // exact.
  bool needs_exact = false;
};

struct GraphNode : Node {
  // For the result of a pattern: the value that it replaced, which is computed after all if no
  // kernel of `backend` or a better one takes this node.
  std::optional<Value> replaced;
  std::string backend;
  Provenance provenance;
};

// Computes an op on constants, or returns a tensor that is not defined to leave it as it is.
using Evaluator =
    std::function<Tensor(const Op&, const std::vector<Tensor>& inputs, const TensorType& output)>;

// What LowerBuilder::Known is to return, by the number of calls that came before.
using Answers = std::map<int, Tensor>;

// Thrown by Graph::Add when a lowering asks for a value that has yet to be computed.
struct ValueNeeded : std::exception {
  ValueNeeded(Value needed, int number) : value(needed), question(number) {}
  Value value;
  int question;
};

// A program for one set of input shapes. Every value has a type, every op is in its canonical form,
// and nodes come after those that they read.
class Graph {
 public:
  // With an evaluator, an op on constants becomes a constant as it is added.
  Graph(const Registry& registry, int64_t max_tensor_bytes, Evaluator evaluator = {})
      : registry_(&registry),
        max_tensor_bytes_(max_tensor_bytes),
        evaluator_(std::move(evaluator)) {}

  // An input that the caller marked constant is a known value too.
  Value AddInput(const Tensor& example, std::string name);
  Value AddConstant(const Tensor& tensor, std::string name);
  // Lowers the op and infers its outputs. An error names the op, the value and the inputs.
  std::vector<Value> Add(const Op& op, std::vector<Value> inputs, const std::string& name);
  // For the questions of the ops that are added from now on. May be null.
  void Answer(const Answers* answers) {
    answers_ = answers;
    questions_ = 0;
  }
  // Says where NumberOfRun comes from: a Session's count, unless an earlier stage has `taken` it.
  void CountRuns(std::shared_ptr<std::atomic<int64_t>> count, std::optional<Value> taken) {
    run_count_ = std::move(count);
    run_number_ = taken;
  }
  // An i64 scalar that is 0 in the first run that asks for it, 1 in the next, and so on.
  Value NumberOfRun();
  // The same, if the graph has it already.
  std::optional<Value> run_number() const { return run_number_; }
  void Rename(Value value, std::string name) { values_[value.id].name = std::move(name); }
  void AddOutput(Value value) { outputs_.push_back(value); }

  // Calls `keep` on each node in order. It may Add nodes, which come before that one, and Replace
  // its outputs. A node that is not kept leaves the order, but can still be looked up.
  void Rebuild(FunctionRef<bool(int node)> keep);
  // Readers of `old` will read `value`, which has the same type.
  void Replace(Value old, Value value);
  // What has replaced a value, or else the value itself.
  Value Current(Value value) const;
  // Throws kInternal, naming the pass, unless each value is written once before it is read.
  void Verify(std::string_view pass) const;

  const GraphValue& operator[](Value value) const { return values_[value.id]; }
  int num_values() const { return static_cast<int>(values_.size()); }
  // The nodes that run.
  const std::vector<int>& order() const { return order_; }
  const GraphNode& node(int id) const { return nodes_[id]; }
  GraphNode& node(int id) { return nodes_[id]; }
  // Null for an input or a constant.
  const GraphNode* Producer(Value value) const;
  const std::vector<Value>& inputs() const { return inputs_; }
  const std::vector<Value>& outputs() const { return outputs_; }
  // The ops as they were added, for gradients. Unlike the nodes, it has those that were folded.
  const std::deque<Node>& tape() const { return tape_; }
  const Evaluator& evaluator() const { return evaluator_; }
  // For each value, how often it is an input of a node or an output of the graph.
  std::vector<int> CountUses() const;

 private:
  class Lowering;

  Value NewValue(GraphValue value);
  Value NewSource(const Tensor& tensor, std::string name, Tensor constant);
  std::vector<Value> AddLowered(const Op& op, const std::vector<Value>& inputs,
                                const std::string& name);
  Tensor Fold(const Op& op, const std::vector<Value>& inputs, const TensorType& output) const;

  const Registry* registry_;
  int64_t max_tensor_bytes_;
  Evaluator evaluator_;

  const Answers* answers_ = nullptr;
  int questions_ = 0;
  std::shared_ptr<std::atomic<int64_t>> run_count_;
  std::optional<Value> run_number_;
  // References to these stay valid as more are added.
  std::deque<GraphValue> values_;
  std::deque<GraphNode> nodes_;
  std::deque<Node> tape_;
  std::vector<int> order_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
};

// Throws if a tensor of this type would pass the limit.
void CheckSize(const TensorType& type, int64_t max_tensor_bytes);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_GRAPH_H_
