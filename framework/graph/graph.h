#ifndef OARLOCK_FRAMEWORK_GRAPH_GRAPH_H_
#define OARLOCK_FRAMEWORK_GRAPH_GRAPH_H_

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/graph/program.h"
#include "oarlock/framework/graph/shape_program.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal {

struct GraphValue {
  TensorType type;
  std::string name;
  Tensor constant;    // It is defined if the value is known before the graph runs.
  int producer = -1;  // The node that writes it. Inputs and constants have none.
  Value replacement;  // It is set once a pass has replaced this value.
  // These are set if the type, or the constant, may change with the shapes. See shape_program.h.
  Variable<TensorType> varying_type;
  Variable<Tensor> varying_constant;
};

// What patterns did to a node and what they could not do, for `explain` to show.
struct Provenance {
  std::vector<std::string> patterns;
  std::vector<std::string> fused;
  std::vector<std::string> not_fused;
};

struct GraphNode : Node {
  // The result of a pattern remembers the value that it replaced. That value is computed after all
  // if no kernel of `backend`, or of a higher priority, takes this node.
  std::optional<Value> replaced;
  std::string backend;
  Provenance provenance;
  // The node is, or has swallowed, a convolution or a matmul whose zeros and whole numbers must
  // come out exact. See passes/exactness.h.
  bool needs_exact = false;
  Variable<KeyedOp> varying_op;  // It is set if the op's attributes may change with the shapes.
};

// These return the variable for a part of the graph, whether it varies or not. A value that is not
// constant has no constant variable.
Variable<TensorType> TypeVariable(const GraphValue& value, ShapeRecorder& shapes);
Variable<Tensor> ConstantVariable(const GraphValue& value, ShapeRecorder& shapes);
Variable<KeyedOp> OpVariable(const GraphNode& node, ShapeRecorder& shapes);

// The intermediate representation: a program for one set of input shapes. Every value has a type,
// every op is in its canonical form, and each node comes after those that it reads. A GraphBuilder
// fills it, the passes rewrite it, and the planner turns it into steps.
class Graph {
 public:
  // `constant` is defined for an input that the caller has promised never to change.
  Value AddInput(const TensorType& type, std::string name, Tensor constant = {});
  Value AddConstant(const Tensor& tensor, std::string name);
  // Adds the op as it is, with outputs of these types.
  GraphNode& AddNode(const Op& op, std::vector<Value> inputs,
                     const std::vector<TensorType>& outputs, const std::string& name);
  void AddOutput(Value value) { outputs_.push_back(value); }
  void Rename(Value value, std::string name) { values_[value.id].name = std::move(name); }

  // Calls `keep` on each node in order. It may add nodes, which then come before that one, and
  // Replace its outputs. A node that is not kept leaves the order, but can still be looked up.
  void Rebuild(FunctionRef<bool(int node)> keep);
  // Makes the readers of `old` read `value`, which must have the same type.
  void Replace(Value old, Value value);
  // Returns what has replaced a value, or else the value itself.
  Value Current(Value value) const;

  // Throws kInternal, naming the pass, unless each value is written once before it is read.
  void Verify(std::string_view pass) const;

  const GraphValue& operator[](Value value) const { return values_[value.id]; }
  GraphValue& operator[](Value value) { return values_[value.id]; }
  int num_values() const { return static_cast<int>(values_.size()); }
  // The nodes that will run, in order.
  const std::vector<int>& order() const { return order_; }
  const GraphNode& node(int id) const { return nodes_[id]; }
  GraphNode& node(int id) { return nodes_[id]; }
  // Returns null for an input or a constant.
  const GraphNode* Producer(Value value) const;
  // Returns null unless the value is constant.
  const Tensor* Constant(Value value) const;
  const std::vector<Value>& inputs() const { return inputs_; }
  const std::vector<Value>& outputs() const { return outputs_; }

  // Counts, for each value, how often it is an input of a node or an output of the graph.
  std::vector<int> CountUses() const;

 private:
  Value NewValue(GraphValue value);

  // These are deques so that references stay valid as more are added.
  std::deque<GraphValue> values_;
  std::deque<GraphNode> nodes_;
  std::vector<int> order_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_GRAPH_H_
