// Implements EmitGraph and the placeholder op that stands for an ONNX node.

#include "oarlock/framework/onnx/converters/emit.h"

#include <memory>
#include <utility>

#include "oarlock/framework/onnx/converters/converters.h"

namespace oarlock::internal {
namespace {

using OptionalValues = std::vector<std::optional<Value>>;

// Emits a function's body for one call, and returns the outputs that the calling node wants.
std::vector<Value> InlineCall(const GraphDef& function, const NodeDef& node,
                              const OptionalValues& operands, const GraphSink& sink,
                              const std::string& prefix) {
  Scope scope;
  for (size_t i = 0; i < function.inputs.size(); ++i)
    scope[function.inputs[i]] = i < operands.size() ? operands[i] : std::nullopt;
  EmitGraph(function, scope, sink, prefix);
  std::vector<Value> outputs;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty()) outputs.push_back(RequireValue(scope, function.outputs[i]));
  }
  return outputs;
}

// Stands for one ONNX node until it is lowered. Its inputs are the node's inputs and captures,
// without those that were left out. Its outputs are the node's wanted outputs.
struct OnnxOp {
  static constexpr std::string_view kName = "onnx";
  static constexpr bool kIsImported = true;
  std::shared_ptr<const NodeDef> node;
  std::vector<bool> present;  // Says for each input and capture whether it was given.
  int outputs;
  Converter converter;

  std::pair<std::string_view, Arity> signature() const {
    return {node->op_type, {0, Arity::kAny, outputs}};
  }
  // Nodes that say the same have the same key, so that a network's layers share their rules in the
  // shape program.
  void Attributes(AttributeVisitor& v) const {
    OpKey* key = v.key();
    if (key == nullptr) return;
    const Tensor& tensor = node->tensor;
    if (!node->graphs.empty() || (tensor.defined() && tensor.size() > 1)) key->Add(node.get());
    key->Add(node->op_type, node->opset, node->inputs.size(), node->outputs.size(),
             tensor.defined());
    key->Add(node->has_paired_weights);
    for (const bool given : present) key->Add(given);
    for (const std::string& output : node->outputs) key->Add(output.empty());
    if (tensor.defined() && tensor.size() <= 1) {
      key->Add(tensor.dtype(), tensor.dims(),
               std::span(tensor.raw(), tensor.size() * SizeOf(tensor.dtype())));
    }
    for (const auto& [name, value] : node->attributes) {
      key->Add(name, value.held().index());
      std::visit([&](const auto& held) { key->Add(held); }, value.held());
    }
  }
  static TensorType Infer(const Inputs&) { Fail(ErrorCode::kInternal, "it was not converted"); }

  std::vector<Value> Lower(LowerBuilder& b) const {
    return ImportedNode(*node, Operands(b), b).Convert(converter);
  }

  OptionalValues Operands(LowerBuilder& b) const {
    OptionalValues operands(present.size());
    for (int i = 0, next = 0; i < std::ssize(present); ++i) {
      if (present[i]) operands[i] = b.in(next++);
    }
    return operands;
  }
};

// Stands for a node that the host converts. Its code may look at weights, so no other node shares
// its rules.
struct HostOnnxOp {
  static constexpr std::string_view kName = OnnxOp::kName;
  OnnxOp op;

  std::pair<std::string_view, Arity> signature() const { return op.signature(); }
  void Attributes(AttributeVisitor& v) const {
    if (v.key() != nullptr) v.key()->Add(op.node.get());
    op.Attributes(v);
  }
  static TensorType Infer(const Inputs& in) { return OnnxOp::Infer(in); }

  std::vector<Value> Lower(LowerBuilder& b) const {
    const NodeDef* node = op.node.get();
    const auto count = static_cast<int>(node->outputs.size());
    const std::vector<Value> all =
        node->host({node->opset, node->attributes, node->tensor, op.Operands(b), count}, b);
    std::vector<Value> wanted;
    for (int i = 0; i < count; ++i) {
      if (node->outputs[i].empty()) continue;
      OARLOCK_ENFORCE(i < std::ssize(all) && all[i].id >= 0, "it has no output ", i);
      wanted.push_back(all[i]);
    }
    return wanted;
  }
};

// Returns nothing for an input that was left out. Throws for a name that nothing defines.
std::optional<Value> FindValue(const Scope& scope, const std::string& name) {
  if (name.empty()) return std::nullopt;
  const auto found = scope.find(name);
  OARLOCK_ENFORCE(found != scope.end(), "value ", Quoted(name), " is read, but nothing defines it");
  return found->second;
}

}  // namespace

Value RequireValue(const Scope& scope, const std::string& name) {
  const std::optional<Value> value = FindValue(scope, name);
  OARLOCK_ENFORCE(value.has_value(), "the output ", Quoted(name), " has no value");
  return *value;
}

void EmitGraph(const GraphDef& graph, Scope& scope, const GraphSink& sink,
               const std::string& prefix) {
  for (const auto& [name, tensor] : graph.constants)
    scope[name] = sink.add_constant(tensor, prefix + name);
  for (const std::shared_ptr<const NodeDef>& node : graph.nodes) {
    Names names;
    for (const std::string& name : node->outputs) {
      if (!name.empty()) names.push_back(prefix + name);
    }
    if (names.empty()) continue;
    OptionalValues operands;
    OnnxOp op{
        .node = node,
        .outputs = static_cast<int>(names.size()),
        .converter = node->converter != nullptr ? node->converter : FindConverter(node->op_type)};
    std::vector<Value> inputs;
    for (const auto* list : {&node->inputs, &node->captures}) {
      for (const std::string& name : *list) {
        const std::optional<Value>& operand = operands.emplace_back(FindValue(scope, name));
        op.present.push_back(operand.has_value());
        if (operand) inputs.push_back(*operand);
      }
    }
    const std::vector<Value> outputs =
        node->function
            ? InlineCall(*node->function, *node, operands, sink, names[0] + "/")
            : sink.add_op(node->host ? Op(HostOnnxOp{op}) : Op(op), std::move(inputs), names);
    auto output = outputs.begin();
    for (const std::string& name : node->outputs) {
      if (!name.empty()) scope[name] = *output++;
    }
  }
}

void EmitGraph(const GraphDef& graph, Scope& scope, Program& program) {
  const auto add_constant = [&](const Tensor& tensor, const std::string& name) {
    return program.Constant(tensor, name);
  };
  const auto add_op = [&](const Op& op, std::vector<Value> inputs, const Names& names) {
    const std::vector<Value> outputs = program.AddMany(op, std::move(inputs));
    for (size_t i = 0; i < outputs.size(); ++i) program.Rename(outputs[i], names[i]);
    return outputs;
  };
  EmitGraph(graph, scope, {add_constant, add_op});
  for (const InputSpec& output : graph.declared) program.Declare(output);
}

}  // namespace oarlock::internal
