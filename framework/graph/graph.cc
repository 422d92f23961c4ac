#include "oarlock/framework/graph/graph.h"

#include <algorithm>

namespace oarlock::internal {

Variable<TensorType> TypeVariable(const GraphValue& value, ShapeRecorder& shapes) {
  return value.varying_type ? value.varying_type : shapes.Intern(value.type, /*varies=*/false);
}

Variable<Tensor> ConstantVariable(const GraphValue& value, ShapeRecorder& shapes) {
  if (value.varying_constant || !value.constant.defined()) return value.varying_constant;
  return shapes.Intern(value.constant, /*varies=*/false);
}

Variable<KeyedOp> OpVariable(const GraphNode& node, ShapeRecorder& shapes) {
  return node.varying_op ? node.varying_op : shapes.Intern(KeyedOp(node.op), /*varies=*/false);
}

Value Graph::NewValue(GraphValue value) {
  values_.push_back(std::move(value));
  return {num_values() - 1};
}

Value Graph::AddInput(const TensorType& type, std::string name, Tensor constant) {
  return inputs_.emplace_back(NewValue({type, std::move(name), std::move(constant)}));
}

Value Graph::AddConstant(const Tensor& tensor, std::string name) {
  return NewValue({tensor.desc().type(), std::move(name), tensor.AsConstant()});
}

GraphNode& Graph::AddNode(const Op& op, std::vector<Value> inputs,
                          const std::vector<TensorType>& outputs, const std::string& name) {
  const int id = order_.emplace_back(nodes_.size());
  GraphNode& node = nodes_.emplace_back(GraphNode{{op, std::move(inputs)}});
  for (const TensorType& type : outputs) {
    node.outputs.push_back(
        NewValue({.type = type, .name = OutputName(name, node.outputs.size()), .producer = id}));
  }
  return node;
}

void Graph::Rebuild(FunctionRef<bool(int node)> keep) {
  for (const int id : std::exchange(order_, {})) {
    for (Value& input : nodes_[id].inputs) input = Current(input);
    if (keep(id)) order_.push_back(id);
  }
  for (Value& output : outputs_) output = Current(output);
}

void Graph::Replace(Value old, Value value) {
  value = Current(value);
  if (value == old || (*this)[old].type != (*this)[value].type) {
    Fail(ErrorCode::kInternal, Quoted((*this)[old].name), ", which is ", (*this)[old].type,
         ", cannot be replaced by ", value == old ? "itself" : ToString((*this)[value].type));
  }
  values_[old.id].replacement = value;
}

Value Graph::Current(Value value) const {
  while ((*this)[value].replacement.id >= 0) value = (*this)[value].replacement;
  return value;
}

const GraphNode* Graph::Producer(Value value) const {
  const int id = (*this)[value].producer;
  return id < 0 ? nullptr : &nodes_[id];
}

const Tensor* Graph::Constant(Value value) const {
  return (*this)[value].constant.defined() ? &(*this)[value].constant : nullptr;
}

std::vector<int> Graph::CountUses() const {
  std::vector<int> uses(values_.size());
  for (const int id : order_) {
    for (const Value input : nodes_[id].inputs) ++uses[input.id];
  }
  for (const Value output : outputs_) ++uses[output.id];
  return uses;
}

void Graph::Verify(std::string_view pass) const {
  std::vector<bool> written(values_.size());
  const auto require = [&](bool holds, Value value, std::string_view fault) {
    if (!holds)
      Fail(ErrorCode::kInternal, "after pass ", Quoted(pass), ", value ",
           Quoted((*this)[value].name), " ", fault);
  };
  const auto read = [&](Value value) {
    require(written[value.id] || (*this)[value].producer < 0, value,
            "is read before it is written");
  };
  for (const int id : order_) {
    std::ranges::for_each(nodes_[id].inputs, read);
    for (const Value output : nodes_[id].outputs) {
      require(!written[output.id], output, "is written twice");
      written[output.id] = true;
    }
  }
  std::ranges::for_each(outputs_, read);
}

}  // namespace oarlock::internal
