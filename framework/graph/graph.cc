#include "oarlock/framework/graph/graph.h"

#include <algorithm>
#include <utility>

#include "oarlock/framework/ops/quantize.h"
#include "oarlock/framework/ops/shape.h"

namespace oarlock::internal {

class Graph::Lowering final : public LowerBuilder {
 public:
  Lowering(Graph& graph, const std::vector<Value>& values, const std::string& name)
      : graph_(graph), values_(values), name_(name) {
    for (const Value value : values) inputs_.Add(graph[value].type, graph[value].constant);
  }

  const Inputs& inputs() const override { return inputs_; }
  Value in(int i) const override { return values_.at(i); }
  Value Add(const Op& op, std::vector<Value> inputs) override {
    return graph_.AddLowered(op, inputs, StrCat(name_, "/", added_++))[0];
  }

  Value Constant(const Tensor& tensor) override {
    return graph_.AddConstant(tensor, StrCat(name_, "/", added_++));
  }

  // The one place that knows data_format: a view, the op on channels-first dims, and a view.
  Value AddChannelsFirst(const Op& op) {
    const Dims to_last = ChannelsLastOrder(inputs_[0].rank());
    Dims to_first = to_last;
    for (int axis = 0; axis < to_last.size(); ++axis) to_first[to_last[axis]] = axis;
    std::vector<Value> values = values_;
    values[0] = Add(Transpose{to_first}, {values[0]});
    const Value result = Add(op.With({{"data_format", "NCHW"}}), values);
    return Add(Transpose{ChannelsLastOrder(graph_[result].type.rank())}, {result});
  }

 private:
  Graph& graph_;
  const std::vector<Value>& values_;
  const std::string& name_;
  Inputs inputs_;
  int added_ = 0;
};

void CheckSize(const TensorType& type, int64_t max_tensor_bytes) {
  const int64_t bytes = NumElements(type.dims) * SizeOf(type.dtype);
  OARLOCK_ENFORCE(bytes <= max_tensor_bytes, type, " takes ", bytes,
                  " bytes, more than max_tensor_bytes, which is ", max_tensor_bytes);
}

Value Graph::NewValue(GraphValue value) {
  CheckSize(value.type, max_tensor_bytes_);
  values_.push_back(std::move(value));
  return {num_values() - 1};
}

Value Graph::AddInput(const Tensor& example, std::string name) {
  return inputs_.emplace_back(NewValue(
      {example.desc().type(), std::move(name), example.is_constant() ? example : Tensor()}));
}

Value Graph::AddConstant(const Tensor& tensor, std::string name) {
  return NewValue({tensor.desc().type(), std::move(name), tensor.AsConstant()});
}

std::vector<Value> Graph::AddLowered(const Op& op, const std::vector<Value>& inputs,
                                     const std::string& name) {
  CheckArity(op, inputs.size());
  const int first_new = num_values();
  Lowering lowering(*this, inputs, name);
  std::optional<Value> lowered = op.model().Lower(lowering);
  if (!lowered && op.model().channels_last()) lowered = lowering.AddChannelsFirst(op);
  if (lowered) {
    OARLOCK_ENFORCE(op.model().arity().outputs == 1, "only an op with one output can be lowered");
    if (lowered->id >= first_new) values_[lowered->id].name = name;
    return {*lowered};
  }

  const std::vector<TensorType> types = op.model().Infer(lowering.inputs());
  OARLOCK_ENFORCE(!types.empty() && std::ssize(types) == op.model().arity().outputs,
                  "Infer and kArity disagree on the number of outputs");
  CheckSize(types[0], max_tensor_bytes_);
  if (const Tensor folded = Fold(op, inputs, types[0]); folded.defined()) {
    return {AddConstant(folded, name)};
  }
  GraphNode node{{op, inputs, {}}};
  for (const TensorType& type : types) {
    node.outputs.push_back(
        NewValue({.type = type,
                  .name = node.outputs.empty() ? name : StrCat(name, ":", node.outputs.size()),
                  .producer = static_cast<int>(nodes_.size())}));
  }
  order_.push_back(static_cast<int>(nodes_.size()));
  return nodes_.emplace_back(std::move(node)).outputs;
}

Tensor Graph::Fold(const Op& op, const std::vector<Value>& inputs, const TensorType& output) const {
  const auto known = [&](Value input) { return (*this)[input].constant.defined(); };
  if (!evaluator_ || !std::ranges::all_of(inputs, known)) return {};
  // int8 weights wait for the patterns. The planner folds those that none has taken.
  if (op.TryAs<Dequantize>() != nullptr && output.rank() >= 2 &&
      Is8Bit((*this)[inputs[0]].type.dtype)) {
    return {};
  }
  std::vector<Tensor> constants;
  constants.reserve(inputs.size());
  for (const Value input : inputs) constants.push_back((*this)[input].constant);
  return evaluator_(op, constants, output);
}

std::vector<Value> Graph::Add(const Op& op, std::vector<Value> inputs, const std::string& name) {
  for (Value& input : inputs) input = Current(input);
  try {
    return AddLowered(op, inputs, name);
  } catch (const Error& error) {
    std::vector<TensorType> types;
    types.reserve(inputs.size());
    for (const Value input : inputs) types.push_back((*this)[input].type);
    Fail(error.code(), op.name(), " ", Quoted(name), " on ", Join(types), ": ", error.what());
  }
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

Graph Specialize(const Program& program, std::span<const Tensor* const> inputs,
                 int64_t max_tensor_bytes, Evaluator evaluator) {
  const ProgramData& data = program.data();
  Graph graph(max_tensor_bytes, std::move(evaluator));
  std::vector<Value> mapped(data.names.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    mapped[data.inputs[i].id] = graph.AddInput(*inputs[i], data.names[data.inputs[i].id]);
  }
  for (const auto& [value, tensor] : data.constants) {
    mapped[value.id] = graph.AddConstant(tensor, data.names[value.id]);
  }
  for (const Node& node : data.nodes) {
    std::vector<Value> operands = node.inputs;
    for (Value& operand : operands) operand = mapped[operand.id];
    const std::vector<Value> results = graph.Add(node.op, operands, data.names[node.outputs[0].id]);
    for (size_t i = 0; i < results.size(); ++i) mapped[node.outputs[i].id] = results[i];
  }
  for (const Value output : data.outputs) graph.AddOutput(mapped[output.id]);
  return graph;
}

}  // namespace oarlock::internal
