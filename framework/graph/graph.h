#ifndef OARLOCK_FRAMEWORK_GRAPH_GRAPH_H_
#define OARLOCK_FRAMEWORK_GRAPH_GRAPH_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "oarlock/framework/graph/program.h"

namespace oarlock::internal {

struct GraphValue {
  TensorType type;
  std::string name;
  Tensor constant;    // Defined if the value is known.
  int producer = -1;  // A node.
};

// A program for one set of input shapes. Every value has a type, every op is in its canonical form,
// and nodes come after those that they read.
class Graph {
 public:
  explicit Graph(int64_t max_tensor_bytes) : max_tensor_bytes_(max_tensor_bytes) {}

  // An input that the caller marked constant is a known value too.
  Value AddInput(const Tensor& example, std::string name);
  Value AddConstant(const Tensor& tensor, std::string name);
  // Lowers the op and infers its outputs. An error names the op, the value and the inputs.
  std::vector<Value> Add(const Op& op, const std::vector<Value>& inputs, const std::string& name);
  void AddOutput(Value value) { outputs_.push_back(value); }

  const GraphValue& operator[](Value value) const { return values_[value.id]; }
  int num_values() const { return static_cast<int>(values_.size()); }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Value>& inputs() const { return inputs_; }
  const std::vector<Value>& outputs() const { return outputs_; }

  // "conv 'y' on f32[1,3,8,8], f32[4,3,1,1]".
  std::string Describe(const Op& op, const std::vector<Value>& inputs,
                       const std::string& name) const;

 private:
  class Lowering;

  Value NewValue(GraphValue value);
  std::vector<Value> AddLowered(const Op& op, const std::vector<Value>& inputs,
                                const std::string& name);

  int64_t max_tensor_bytes_;
  std::vector<GraphValue> values_;
  std::vector<Node> nodes_;
  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
};

// The program's graph for inputs like these.
Graph Specialize(const Program& program, std::span<const Tensor* const> inputs,
                 int64_t max_tensor_bytes);

// Throws if a tensor of this type would pass the limit.
void CheckSize(const TensorType& type, int64_t max_tensor_bytes);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_GRAPH_H_
