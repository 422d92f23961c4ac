#include "oarlock/framework/graph/backward.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "oarlock/framework/graph/builder.h"
#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/framework/ops/tensor/shape.h"

namespace oarlock {
namespace internal {
namespace {

// Reverse-mode differentiation. It walks back along the gradient tape and calls the Grad of each
// op, for which it is also the GradBuilder.
class BackwardPass final : public GradBuilder {
 public:
  // Takes the part of the tape that depends on the parameters.
  BackwardPass(GraphBuilder& builder, const std::vector<Value>& parameters)
      : builder_(builder), graph_(builder.graph()) {
    int first = graph_.num_values();
    for (const Value parameter : parameters) {
      OARLOCK_ENFORCE(IsFloat(type(parameter).dtype), Quoted(graph_[parameter].name), " is ",
                      type(parameter), ", and only floats have gradients");
      if (CanVary(parameter)) varying_.insert(parameter.id);
      first = std::min(first, parameter.id);
    }
    const auto earlier = [&](const Node& node) { return node.outputs[0].id <= first; };
    for (auto node = std::ranges::partition_point(builder.tape(), earlier);
         node != builder.tape().end(); ++node) {
      if (std::ranges::none_of(node->inputs, [&](Value input) { return Varies(input); })) continue;
      path_.push_back(*node);
      for (const Value output : node->outputs) {
        if (CanVary(output)) varying_.insert(output.id);
      }
    }
  }

  // A value with several readers gets the sum of their gradients.
  void Accumulate(Value value, Value gradient) {
    OARLOCK_ENFORCE(type(gradient) == type(value), "the gradient of ", Quoted(graph_[value].name),
                    " must be ", type(value), ", not ", type(gradient));
    if (!Varies(value)) return;
    const auto [sum, fresh] = gradients_.try_emplace(value.id, gradient);
    if (!fresh)
      sum->second = builder_.Add(oarlock::Add{}, {sum->second, gradient}, NameFor(value))[0];
  }

  std::vector<Value> Run(const std::vector<Value>& parameters) {
    for (auto node = path_.rbegin(); node != path_.rend(); ++node) Visit(*node);
    std::vector<Value> results = parameters;
    for (Value& value : results) {
      name_ = NameFor(value);
      value = GradientOf(value);
    }
    return results;
  }

  const Inputs& inputs() const override { return inputs_; }
  Value in(int i) const override { return node_->inputs.at(i); }
  const TensorType& type(Value value) const override { return graph_[value].type; }
  const Tensor* constant(Value value) const override { return graph_.Constant(value); }
  std::vector<Value> AddMany(const Op& op, std::vector<Value> inputs) override {
    return builder_.Add(op, std::move(inputs), StrCat(name_, "/", added_++));
  }
  Value Constant(const Tensor& tensor) override {
    return builder_.AddConstant(tensor, StrCat(name_, "/", added_++));
  }
  Value out(int i) const override { return node_->outputs.at(i); }
  Value dout(int i) override { return GradientOf(out(i)); }
  bool has_dout(int i) const override { return gradients_.contains(out(i).id); }
  bool wants(int input) const override { return input < inputs_.size() && Varies(in(input)); }
  void Set(int input, Value gradient) override {
    if (wants(input)) Accumulate(in(input), gradient);
  }

 private:
  bool CanVary(Value value) const {
    return IsFloat(type(value).dtype) && !type(value).dims.Contains(0);
  }
  bool Varies(Value value) const { return varying_.contains(value.id); }
  std::string NameFor(Value value) const { return graph_[value].name + "@grad"; }

  Value GradientOf(Value value) {
    const auto found = gradients_.find(value.id);
    return found != gradients_.end() ? found->second : Filled(*this, type(value), 0);
  }

  void Visit(const Node& node) {
    if (std::ranges::none_of(node.outputs, [&](Value v) { return gradients_.contains(v.id); }))
      return;
    const std::string subject = StrCat(node.op.name(), " ", Quoted(graph_[node.outputs[0]].name));
    if (!node.op.model().has_gradient()) Fail(ErrorCode::kUnsupported, subject, " has no gradient");
    node_ = &node;
    name_ = NameFor(node.outputs[0]);
    added_ = 0;
    inputs_ = {};
    for (const Value input : node.inputs) inputs_.Add(type(input), graph_[input].constant);
    try {
      node.op.model().Grad(*this);
    } catch (const Error& error) {
      Fail(error.code(), "in the Grad of ", subject, ": ", error.what());
    }
  }

  GraphBuilder& builder_;
  const Graph& graph_;
  // These are the ops and the values that depend on a parameter, and the gradients found so far.
  std::vector<Node> path_;
  std::unordered_set<int> varying_;
  std::unordered_map<int, Value> gradients_;
  // These describe the op whose Grad is being called.
  const Node* node_ = nullptr;
  Inputs inputs_;
  std::string name_;
  int added_ = 0;
};

}  // namespace

std::vector<Value> Backward::Lower(LowerBuilder& b) const {
  const TensorType& loss = b.inputs()[0];
  OARLOCK_ENFORCE(IsFloat(loss.dtype) && NumElements(loss.dims) == 1,
                  "the loss must be one float, not ", loss);
  std::vector<Value> wanted(parameters);
  for (int i = 0; i < parameters; ++i) wanted[i] = b.in(1 + i);
  BackwardPass pass(b.graph_builder(), wanted);
  pass.Accumulate(b.in(0), Filled(b, loss, 1));
  return pass.Run(wanted);
}

}  // namespace internal

std::vector<Value> AppendBackward(Program& program, Value loss,
                                  const std::vector<Value>& parameters) {
  if (parameters.empty()) return {};
  std::vector<Value> inputs = parameters;
  inputs.insert(inputs.begin(), loss);
  std::vector<Value> gradients =
      program.AddMany(internal::Backward{static_cast<int>(parameters.size())}, inputs);
  for (size_t i = 0; i < gradients.size(); ++i)
    program.Rename(gradients[i], program.data().names[parameters[i].id] + "@grad");
  return gradients;
}

std::pair<std::string_view, Arity> Gradients::signature() const {
  OARLOCK_ENFORCE(!inputs.empty(), "the gradients of ", op.name(), " name no input");
  const Arity own = op.model().arity();
  return {kName,
          {own.min_inputs + outputs.size(), std::min(Arity::kAny, own.max_inputs + outputs.size()),
           inputs.size()}};
}

void Gradients::Attributes(AttributeVisitor& v) {
  if (v.key() != nullptr) v.key()->Add(internal::KeyOf(op));
  v("inputs", inputs);
  v("outputs", outputs);
}

std::vector<Value> Gradients::Lower(LowerBuilder& b) const {
  const int count = b.inputs().size() - outputs.size();
  const auto pick = [&](const std::vector<Value>& values, int64_t i, std::string_view kind) {
    OARLOCK_ENFORCE(i >= 0 && i < std::ssize(values), op.name(), " has no ", kind, " ", i);
    return values[i];
  };
  // Each differentiated input must be a value of its own, since one tensor may be given twice, or
  // be made from another.
  std::vector<Value> operands(count);
  internal::Graph& graph = b.graph_builder().graph();
  for (int i = 0; i < count; ++i) {
    operands[i] =
        inputs.Contains(i) ? internal::ReshapeTo(b, b.in(i), b.inputs()[i].dims) : b.in(i);
    if (inputs.Contains(i)) graph.Rename(operands[i], graph[b.in(i)].name);
  }
  std::vector<Value> wanted;
  for (const int64_t i : inputs) wanted.push_back(pick(operands, i, "input"));
  const std::vector<Value> results = b.AddMany(op, operands);
  internal::BackwardPass pass(b.graph_builder(), wanted);
  for (int i = 0; i < outputs.size(); ++i)
    pass.Accumulate(pick(results, outputs[i], "output"), b.in(count + i));
  return pass.Run(wanted);
}

}  // namespace oarlock
