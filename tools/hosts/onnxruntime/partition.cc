// Groups the claimed nodes into numbered sets in one pass. Each node joins the first set that can
// run after all of its inputs, so a path through an unclaimed node always leads to a later set.

#include "oarlock/tools/hosts/onnxruntime/partition.h"

#include <algorithm>
#include <string>
#include <unordered_map>

#include "oarlock/tools/hosts/onnxruntime/subgraph.h"

namespace oarlock::ort {

std::vector<std::vector<const OrtNode*>> Partition(
    const std::vector<Ort::ConstNode>& nodes,
    const std::function<bool(const Ort::ConstNode&)>& claims) {
  // A set is passed to Oarlock as one ONNX model, which protobuf limits to 2 GiB.
  constexpr size_t kMaxBytes = size_t{15} << 27;
  // For each value, `set` is the first set that may read it, and `inside` says whether that set
  // also computes it.
  struct Origin {
    size_t set = 0;
    bool inside = false;
  };
  std::unordered_map<std::string, Origin> origins;
  std::vector<std::vector<const OrtNode*>> sets;
  std::vector<size_t> bytes;
  for (const Ort::ConstNode& node : nodes) {
    Origin own{.inside = claims(node)};
    std::vector<Ort::ConstValueInfo> inputs = node.GetImplicitInputs();
    std::ranges::copy(node.GetInputs(), std::back_inserter(inputs));
    size_t constants = 0;
    for (const Ort::ConstValueInfo& input : inputs)
      constants += own.inside ? ConstantBytes(input) : 0;
    own.inside = own.inside && constants <= kMaxBytes;
    for (const Ort::ConstValueInfo& input : inputs) {
      const Origin from = input == nullptr ? Origin() : origins[input.GetName()];
      own.set = std::max(own.set, from.set + (from.inside && !own.inside ? 1 : 0));
    }
    if (own.inside) {
      while (own.set < sets.size() && bytes[own.set] + constants > kMaxBytes) ++own.set;
      sets.resize(std::max(sets.size(), own.set + 1));
      bytes.resize(sets.size());
      sets[own.set].push_back(node);
      bytes[own.set] += constants;
    }
    for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
      if (output != nullptr) origins[output.GetName()] = own;
    }
  }
  return sets;
}

}  // namespace oarlock::ort
