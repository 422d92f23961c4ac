// Groups the nodes into numbered sets. Each node joins the first set that can run after all of its
// inputs, so a path through a node that is left always leads to a later set.

#include "oarlock/tools/hosts/onnxruntime/partition.h"

#include <algorithm>
#include <string>
#include <unordered_map>

#include "oarlock/tools/hosts/onnxruntime/values.h"

namespace oarlock::ort {
namespace {

// For each node, these are the places of those that it reads from and of those that read it.
struct Edges {
  explicit Edges(const Nodes& nodes) : producers(nodes.size()), consumers(nodes.size()) {
    std::unordered_map<std::string, size_t> writers;
    for (size_t i = 0; i < nodes.size(); ++i) {
      for (const Ort::ConstValueInfo& input : ReadBy(nodes[i])) {
        const auto found = writers.find(input.GetName());
        if (found == writers.end()) continue;
        producers[i].push_back(found->second);
        consumers[found->second].push_back(i);
      }
      for (const Ort::ConstValueInfo& output : WrittenBy(nodes[i])) writers[output.GetName()] = i;
    }
  }

  std::vector<std::vector<size_t>> producers;
  std::vector<std::vector<size_t>> consumers;
};

bool Dequantizes(const Ort::ConstNode& node) {
  return node.GetOperatorType() == "DequantizeLinear";
}

// Leaves the whole of each quantised op that has a node which is not supported.
void LeaveQuantizedGroups(const Nodes& nodes, const Edges& edges, std::vector<bool>& supported) {
  const auto joined = [&](size_t from, size_t to) {
    return Dequantizes(nodes[from]) || (nodes[to].GetOperatorType() == "QuantizeLinear" &&
                                        std::ranges::any_of(edges.producers[from], [&](size_t i) {
                                          return Dequantizes(nodes[i]);
                                        }));
  };
  std::vector<size_t> pending;
  const auto leave = [&](size_t i) {
    if (supported[i]) pending.push_back(i);
    supported[i] = false;
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!supported[i]) pending.push_back(i);
  }
  while (!pending.empty()) {
    const size_t left = pending.back();
    pending.pop_back();
    for (const size_t i : edges.producers[left]) {
      if (joined(i, left)) leave(i);
    }
    for (const size_t i : edges.consumers[left]) {
      if (joined(left, i)) leave(i);
    }
  }
}

}  // namespace

std::vector<Nodes> Partition(const Nodes& nodes, std::vector<bool> supported) {
  const Edges edges(nodes);
  LeaveQuantizedGroups(nodes, edges, supported);
  // A node that is left has the number of the first set that may read it.
  std::vector<size_t> numbers(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const size_t from : edges.producers[i])
      numbers[i] = std::max(numbers[i], numbers[from] + (supported[from] && !supported[i] ? 1 : 0));
  }
  // What prepares an operand moves on to the one set that reads it.
  for (size_t i = nodes.size(); i-- > 0;) {
    const std::vector<size_t>& readers = edges.consumers[i];
    const bool prepares = Dequantizes(nodes[i]) || edges.producers[i].empty();
    const auto is_with_first = [&](size_t to) {
      return supported[to] && numbers[to] == numbers[readers[0]];
    };
    if (prepares && !readers.empty() && std::ranges::all_of(readers, is_with_first))
      numbers[i] = numbers[readers[0]];
  }
  std::vector<Nodes> sets(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (supported[i]) sets[numbers[i]].push_back(nodes[i]);
  }
  std::erase_if(sets, [](const Nodes& set) { return set.empty(); });
  return sets;
}

}  // namespace oarlock::ort
