#include "oarlock/framework/graph/graph.h"

#include <algorithm>
#include <utility>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/cast.h"
#include "oarlock/framework/ops/quantize.h"
#include "oarlock/framework/ops/random.h"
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
  const TensorType& type(Value value) const override { return graph_[value].type; }
  const Tensor* constant(Value value) const override {
    return graph_[value].constant.defined() ? &graph_[value].constant : nullptr;
  }

  Tensor Known(Value value) override {
    const int question = graph_.questions_++;
    if (const Tensor* known = constant(value)) return known->ToRowMajor();
    if (type(value).dims.Contains(0)) return Tensor::Empty(type(value).dtype, type(value).dims);
    const Answers* answers = graph_.answers_;
    if (answers == nullptr || !answers->contains(question)) throw ValueNeeded(value, question);
    return answers->at(question);
  }

  std::vector<Value> AddMany(const Op& op, std::vector<Value> inputs) override {
    return graph_.AddLowered(op, inputs, StrCat(name_, "/", added_++));
  }

  Value Constant(const Tensor& tensor) override {
    return graph_.AddConstant(tensor, StrCat(name_, "/", added_++));
  }

  Graph& graph() override { return graph_; }

  // An op that has no kernel and yet a Grad stands on the tape for all that it was lowered to.
  std::vector<Value> Retape(const Op& op, std::vector<Value> results, size_t taped) {
    // Values of their own, since the op may have passed an input on.
    for (Value& result : results) result = ReshapeTo(*this, result, type(result).dims);
    graph_.tape_.erase(graph_.tape_.begin() + static_cast<int64_t>(taped), graph_.tape_.end());
    return graph_.tape_.emplace_back(Node{op, values_, std::move(results)}).outputs;
  }

  // An op with no kernel for 16-bit floats runs in f32. Its results are rounded at once, so that
  // every reader sees the same value, and sees an overflow.
  std::vector<Value> AddWidened(const Op& op, const std::vector<TensorType>& types) {
    std::vector<Value> values = values_;
    for (Value& value : values) value = Widened(*this, value);
    std::vector<Value> results = AddMany(op, values);
    for (size_t i = 0; i < results.size(); ++i) {
      if (IsHalf(types[i].dtype)) results[i] = Add(Cast{types[i].dtype}, {results[i]});
    }
    return results;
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

Value Graph::NewSource(const Tensor& tensor, std::string name, Tensor constant) {
  try {
    CheckSize(tensor.desc().type(), max_tensor_bytes_);
  } catch (const Error& error) {
    Fail(error.code(), Quoted(name), ": ", error.what());
  }
  return NewValue({tensor.desc().type(), std::move(name), std::move(constant)});
}

Value Graph::AddInput(const Tensor& example, std::string name) {
  return inputs_.emplace_back(
      NewSource(example, std::move(name), example.is_constant() ? example : Tensor()));
}

Value Graph::AddConstant(const Tensor& tensor, std::string name) {
  return NewSource(tensor, std::move(name), tensor.AsConstant());
}

std::vector<Value> Graph::AddLowered(const Op& op, const std::vector<Value>& inputs,
                                     const std::string& name) {
  CheckArity(op, inputs.size());
  const int first_new = num_values();
  const auto named = [&](const std::vector<Value>& results) {
    OARLOCK_ENFORCE(std::ssize(results) == op.model().arity().outputs,
                    "Lower and kArity disagree on the number of outputs");
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].id >= first_new) Rename(results[i], OutputName(name, i));
    }
    return results;
  };
  Lowering lowering(*this, inputs, name);
  const size_t taped = tape_.size();
  if (const std::vector<Value> lowered = op.model().Lower(lowering); !lowered.empty()) {
    const bool own_gradient = op.model().has_gradient() && (!registry_->HasOp(op.name()) ||
                                                            registry_->Kernels(op.name()).empty());
    return named(own_gradient ? lowering.Retape(op, lowered, taped) : lowered);
  }
  if (op.model().channels_last()) return named(LowerDataFormat(op, lowering));

  const std::vector<TensorType> types = op.model().Infer(lowering.inputs());
  OARLOCK_ENFORCE(!types.empty() && std::ssize(types) == op.model().arity().outputs,
                  "Infer and kArity disagree on the number of outputs");
  CheckSize(types[0], max_tensor_bytes_);
  const DType dtype = inputs.empty() ? DType::kF32 : (*this)[inputs[0]].type.dtype;
  if (IsHalf(dtype) && !HasKernel(*registry_, op.name(), dtype) &&
      HasKernel(*registry_, op.name(), DType::kF32)) {
    return named(lowering.AddWidened(op, types));
  }
  if (const Tensor folded = Fold(op, inputs, types[0]); folded.defined()) {
    return tape_.emplace_back(Node{op, inputs, {AddConstant(folded, name)}}).outputs;
  }
  GraphNode node{{op, inputs, {}}};
  for (const TensorType& type : types) {
    node.outputs.push_back(NewValue({.type = type,
                                     .name = OutputName(name, node.outputs.size()),
                                     .producer = static_cast<int>(nodes_.size())}));
  }
  order_.push_back(static_cast<int>(nodes_.size()));
  tape_.push_back({op, inputs, node.outputs});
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
    constexpr size_t kMostShown = 8;
    std::vector<std::string> types;
    for (size_t i = 0; i < inputs.size() && i <= kMostShown; ++i)
      types.push_back(i < kMostShown ? ToString((*this)[inputs[i]].type) : "...");
    Fail(error.code(), op.name(), " ", Quoted(name), " on ", Join(types), ": ", error.what());
  }
}

Value Graph::NumberOfRun() {
  if (!run_number_) {
    const Value first = AddConstant(ScalarTensor(DType::kI64, 0), "first run");
    run_number_ = Add(RunNumber{run_count_}, {first}, "run")[0];
  }
  return *run_number_;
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

}  // namespace oarlock::internal
