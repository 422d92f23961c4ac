#include "oarlock/framework/onnx/converters/walk.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "oarlock/framework/onnx/converters/node.h"

namespace oarlock::internal {
namespace {

using OptionalValues = std::vector<std::optional<Value>>;

class LoweringSink final : public GraphSink {
 public:
  explicit LoweringSink(LowerBuilder& b) : b_(b) {}

  Value Constant(const Tensor& tensor, const std::string&) override { return b_.Constant(tensor); }
  std::vector<Value> Add(const Op& op, std::vector<Value> inputs,
                         const std::vector<std::string>&) override {
    return b_.AddMany(op, std::move(inputs));
  }

 private:
  LowerBuilder& b_;
};

// Returns the outputs that the node wants.
std::vector<Value> Call(const GraphDef& function, const NodeDef& node,
                        const OptionalValues& operands, GraphSink& sink,
                        const std::string& prefix) {
  Scope scope;
  for (size_t i = 0; i < function.inputs.size(); ++i)
    scope[function.inputs[i]] = i < operands.size() ? operands[i] : std::nullopt;
  Walk(function, scope, sink, prefix);
  std::vector<Value> outputs;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty()) outputs.push_back(Require(scope, function.outputs[i]));
  }
  return outputs;
}

// Its inputs are the node's inputs and captures that are there, and its outputs those that are
// wanted.
struct OnnxOp {
  static constexpr std::string_view kName = "onnx";
  std::shared_ptr<const NodeDef> node;
  std::vector<bool> present;
  int outputs;

  std::pair<std::string_view, Arity> signature() const {
    return {node->op_type, {0, Arity::kAny, outputs}};
  }
  void Attributes(AttributeVisitor& v) const {
    if (v.key() != nullptr) v.key()->Add(node.get());
  }
  static TensorType Infer(const Inputs&) { Fail(ErrorCode::kInternal, "it was not converted"); }

  std::vector<Value> Lower(LowerBuilder& b) const {
    OptionalValues operands(present.size());
    for (int i = 0, next = 0; i < std::ssize(present); ++i) {
      if (present[i]) operands[i] = b.in(next++);
    }
    return OnnxNode(*node, std::move(operands), b).Convert();
  }
};

std::optional<Value> Find(const Scope& scope, const std::string& name) {
  if (name.empty()) return std::nullopt;
  const auto found = scope.find(name);
  OARLOCK_ENFORCE(found != scope.end(), "value ", Quoted(name), " is read, but nothing defines it");
  return found->second;
}

}  // namespace

Value Require(const Scope& scope, const std::string& name) {
  const std::optional<Value> value = Find(scope, name);
  OARLOCK_ENFORCE(value.has_value(), "the output ", Quoted(name), " has no value");
  return *value;
}

void Walk(const GraphDef& graph, Scope& scope, GraphSink& sink, const std::string& prefix) {
  for (const auto& [name, tensor] : graph.constants)
    scope[name] = sink.Constant(tensor, prefix + name);
  for (const std::shared_ptr<const NodeDef>& node : graph.nodes) {
    std::vector<std::string> names;
    for (const std::string& name : node->outputs) {
      if (!name.empty()) names.push_back(prefix + name);
    }
    if (names.empty()) continue;
    OptionalValues operands;
    OnnxOp op{.node = node, .outputs = static_cast<int>(names.size())};
    std::vector<Value> inputs;
    for (const auto* list : {&node->inputs, &node->captures}) {
      for (const std::string& name : *list) {
        const std::optional<Value>& operand = operands.emplace_back(Find(scope, name));
        op.present.push_back(operand.has_value());
        if (operand) inputs.push_back(*operand);
      }
    }
    const std::vector<Value> outputs =
        node->function ? Call(*node->function, *node, operands, sink, names[0] + "/")
                       : sink.Add(std::move(op), std::move(inputs), names);
    auto output = outputs.begin();
    for (const std::string& name : node->outputs) {
      if (!name.empty()) scope[name] = *output++;
    }
  }
}

void Walk(const GraphDef& graph, Scope& scope, LowerBuilder& b) {
  LoweringSink sink(b);
  Walk(graph, scope, sink);
}

}  // namespace oarlock::internal
