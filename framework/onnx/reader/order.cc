// Implements the topological sort of a graph's nodes.

#include "oarlock/framework/onnx/reader/order.h"

#include <cstdint>
#include <set>
#include <unordered_map>
#include <utility>

namespace oarlock::internal {

void SortTopologically(std::vector<NodeDef> nodes, GraphDef& graph) {
  struct Definition {
    int node;  // This is -1 for an input or a constant.
    bool read = false;
  };
  std::unordered_map<std::string, Definition> defined;
  const auto define = [&](const std::string& name, int node) {
    OARLOCK_ENFORCE(name.empty() || defined.emplace(name, Definition{node}).second, "value ",
                    Quoted(name), " is defined twice");
  };
  for (const std::string& name : graph.inputs) define(name, -1);
  for (const auto& constant : graph.constants) define(constant.first, -1);
  for (int n = 0; n < std::ssize(nodes); ++n) {
    for (const std::string& name : nodes[n].outputs) define(name, n);
  }

  std::set<std::string> captures;
  // Marks a value as read, and returns the node that writes it, or -1. A name that the graph does
  // not define becomes a capture.
  const auto read = [&](const std::string& name) {
    const auto found = defined.find(name);
    if (found == defined.end()) {
      if (!name.empty()) captures.insert(name);
      return -1;
    }
    found->second.read = true;
    return found->second.node;
  };
  for (const std::string& name : graph.outputs) read(name);

  // A depth-first search leaves nodes that are already sorted in their order. It keeps its own
  // stack, `path`, of nodes and their next operand, so that a long chain cannot overflow the call
  // stack.
  enum class State : uint8_t { kNew, kOpen, kPlaced };
  std::vector<State> states(nodes.size());
  std::vector<int> order;
  std::vector<std::pair<int, size_t>> path;
  for (int root = 0; root < std::ssize(nodes); ++root) {
    if (states[root] == State::kNew) path.emplace_back(root, 0);
    while (!path.empty()) {
      const int n = path.back().first;
      const size_t next = path.back().second++;
      const NodeDef& node = nodes[n];
      states[n] = State::kOpen;
      if (next == node.inputs.size() + node.captures.size()) {
        states[n] = State::kPlaced;
        order.push_back(n);
        path.pop_back();
        continue;
      }
      const std::string& name =
          next < node.inputs.size() ? node.inputs[next] : node.captures[next - node.inputs.size()];
      const int writer = read(name);
      if (writer < 0 || states[writer] == State::kPlaced) continue;
      OARLOCK_ENFORCE(states[writer] == State::kNew, "the graph has a cycle: value ", Quoted(name),
                      " depends on itself");
      path.emplace_back(writer, 0);
    }
  }

  graph.captures.assign(captures.begin(), captures.end());
  for (const int n : order) {
    std::vector<std::string>& outputs = nodes[n].outputs;
    for (size_t i = 1; i < outputs.size(); ++i) {
      if (!outputs[i].empty() && !defined.at(outputs[i]).read) outputs[i].clear();
    }
    graph.nodes.push_back(std::make_shared<const NodeDef>(std::move(nodes[n])));
  }
}

}  // namespace oarlock::internal
