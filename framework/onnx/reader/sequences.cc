// Implements SplitSequences.

#include "oarlock/framework/onnx/reader/sequences.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "oarlock/framework/onnx/reader/order.h"
#include "oarlock/framework/onnx/reader/sequence_format.h"

namespace oarlock::internal {
namespace {

// Says for each value of a list whether it is a sequence. Those past the end are tensors.
using Kinds = std::vector<bool>;
using SequenceNames = std::set<std::string>;

bool IsSequenceAt(const Kinds& kinds, size_t i) { return i < kinds.size() && kinds[i]; }

std::vector<std::string> WithTables(const std::vector<std::string>& names, const Kinds& kinds) {
  std::vector<std::string> all;
  for (size_t i = 0; i < names.size(); ++i) {
    all.push_back(names[i]);
    if (IsSequenceAt(kinds, i)) all.push_back(TableName(names[i]));
  }
  return all;
}

Kinds KindsOf(const std::vector<std::string>& names, const SequenceNames& sequences) {
  Kinds kinds;
  for (const std::string& name : names) kinds.push_back(sequences.contains(name));
  return kinds;
}

// A name hides an equal one from an enclosing graph.
void Define(const std::vector<std::string>& names, const Kinds& kinds, SequenceNames& sequences) {
  for (size_t i = 0; i < names.size(); ++i) {
    sequences.erase(names[i]);
    if (IsSequenceAt(kinds, i) && !names[i].empty()) sequences.insert(names[i]);
  }
}

void RequireTensors(const Kinds& kinds, size_t first, std::string_view what) {
  for (size_t i = first; i < kinds.size(); ++i)
    OARLOCK_ENFORCE(!kinds[i], what, " ", i, " must not be a sequence");
}

// Replaces the graph, and returns the kinds of its outputs.
Kinds SplitGraph(std::shared_ptr<const GraphDef>& graph, const Kinds& inputs,
                 const SequenceNames& outer);

Kinds SplitLoop(NodeDef& node, const Kinds& in, const SequenceNames& sequences) {
  OARLOCK_ENFORCE(!IsSequenceAt(in, 0) && !IsSequenceAt(in, 1),
                  "its count and its condition must be tensors");
  Kinds out = SplitGraph(node.graphs.at("body"), in, sequences);
  for (size_t i = 0; i < out.size(); ++i)
    OARLOCK_ENFORCE(out[i] == IsSequenceAt(in, i + 1), "output ", i, " of its body must be a ",
                    out[i] ? "tensor" : "sequence");
  if (!out.empty()) out.erase(out.begin());
  return out;
}

// Splits the node's subgraphs, and returns the kinds of its outputs.
Kinds SplitNode(NodeDef& node, const Kinds& in, const SequenceNames& sequences) {
  if (node.function) return SplitGraph(node.function, in, {});
  const std::string_view op = node.host ? std::string_view() : node.op_type;
  if (op == "Loop") return SplitLoop(node, in, sequences);
  if (op == "If") {
    RequireTensors(in, 0, "input");
    Kinds out = SplitGraph(node.graphs.at("then_branch"), {}, sequences);
    const Kinds other = SplitGraph(node.graphs.at("else_branch"), {}, sequences);
    for (size_t i = 0; i < out.size(); ++i)
      OARLOCK_ENFORCE(out[i] == IsSequenceAt(other, i),
                      "only one branch gives a sequence as output ", i);
    return out;
  }
  for (auto& entry : node.graphs)
    RequireTensors(SplitGraph(entry.second, {}, sequences), 0, "its body's output");
  if (op == "Identity" || op == "Optional" || op == "OptionalGetElement")
    return {IsSequenceAt(in, 0) || node.attributes.contains(kHoldsSequence)};
  if (op == "OptionalHasElement") return {};

  // Each op says whether its first input is a sequence, and whether its outputs are.
  static const std::map<std::string_view, std::pair<bool, bool>> signatures = {
      {"ConcatFromSequence", {true, false}}, {"SequenceAt", {true, false}},
      {"SequenceConstruct", {false, true}},  {"SequenceEmpty", {false, true}},
      {"SequenceErase", {true, true}},       {"SequenceInsert", {true, true}},
      {"SequenceLength", {true, false}},     {"SequenceMap", {true, true}},
      {"SplitToSequence", {false, true}}};
  const auto [takes, gives] = signatures.contains(op) ? signatures.at(op) : std::pair(false, false);
  OARLOCK_ENFORCE(!takes || IsSequenceAt(in, 0), "input 0 must be a sequence");
  if (op == "SequenceMap") {
    node.attributes.insert_or_assign(std::string(kSequenceInputs),
                                     std::vector<int64_t>(in.begin(), in.end()));
  } else {
    RequireTensors(in, takes ? 1 : 0, "input");
  }
  return Kinds(node.outputs.size(), gives);
}

Kinds SplitGraph(std::shared_ptr<const GraphDef>& graph, const Kinds& inputs,
                 const SequenceNames& outer) {
  SequenceNames sequences;
  Define(graph->captures, KindsOf(graph->captures, outer), sequences);
  Define(graph->inputs, inputs, sequences);
  std::vector<NodeDef> nodes;
  for (const auto& original : graph->nodes) {
    NodeDef& node = nodes.emplace_back(*original);
    const Kinds in = KindsOf(node.inputs, sequences);
    Kinds out;
    try {
      out = SplitNode(node, in, sequences);
    } catch (const Error& error) {
      Fail(error.code(), node.op_type, " ", Quoted(node.outputs[0]), ": ", error.what());
    }
    Define(node.outputs, out, sequences);
    node.inputs = WithTables(node.inputs, in);
    node.outputs = WithTables(node.outputs, out);
    node.captures = WithTables(node.captures, KindsOf(node.captures, sequences));
  }

  auto split = std::make_shared<GraphDef>(*graph);
  Kinds outputs = KindsOf(graph->outputs, sequences);
  split->inputs = WithTables(graph->inputs, inputs);
  split->outputs = WithTables(graph->outputs, outputs);
  std::erase_if(split->declared, [&](const InputSpec& spec) {
    return spec.is_sequence != sequences.contains(spec.name);
  });
  for (const std::string& name : graph->outputs) {
    if (!sequences.contains(name)) continue;
    if (std::ranges::count(split->declared, name, &InputSpec::name) == 0)
      split->declared.push_back({.name = name, .is_sequence = true});
    split->declared.push_back(TableSpec({name}));
  }
  split->nodes.clear();
  SortTopologically(std::move(nodes), *split);
  graph = split;
  return outputs;
}

}  // namespace

void SplitSequences(ModelDef& model) {
  SequenceNames sequences;
  std::vector<InputSpec> inputs;
  for (const InputSpec& spec : model.inputs) {
    inputs.push_back(spec);
    if (!spec.is_sequence) continue;
    sequences.insert(spec.name);
    inputs.push_back(TableSpec(spec));
  }
  model.inputs = std::move(inputs);
  SplitGraph(model.graph, KindsOf(model.graph->inputs, sequences), {});
}

}  // namespace oarlock::internal
