#include "oarlock/framework/passes/optimize.h"

#include <algorithm>
#include <set>
#include <string>
#include <unordered_map>

#include "oarlock/framework/core/tensor_key.h"
#include "oarlock/framework/graph/rewriter.h"
#include "oarlock/framework/passes/exactness.h"
#include "oarlock/framework/passes/move_views.h"

namespace oarlock::internal {
namespace {

constexpr std::string_view kDeadNodes = "dead_nodes";
constexpr std::string_view kDuplicateNodes = "duplicate_nodes";
constexpr std::string_view kMoveViews = "move_views";
constexpr std::string_view kPatterns = "patterns";
constexpr std::string_view kAll = "all";

void MergeDuplicateNodes(Graph& graph) {
  std::unordered_map<std::string, int> seen;
  graph.Rebuild([&](int id) {
    const GraphNode& node = graph.node(id);
    if (!node.op.model().pure()) return true;
    std::string key;
    AppendOpKey(key, node.op);
    for (const Value input : node.inputs) {
      const Tensor& constant = graph[input].constant;
      AppendKey(key, constant.defined() ? -1 : input.id);
      if (constant.defined()) AppendConstantKey(key, constant);
    }
    const auto [first, fresh] = seen.emplace(std::move(key), id);
    for (size_t i = 0; !fresh && i < node.outputs.size(); ++i) {
      graph.Replace(node.outputs[i], graph.node(first->second).outputs[i]);
    }
    return fresh;
  });
}

}  // namespace

void DropDeadNodes(Graph& graph) {
  std::vector<bool> live(graph.num_values());
  for (const Value output : graph.outputs()) live[output.id] = true;
  const auto is_live = [&](int id) {
    return std::ranges::any_of(graph.node(id).outputs,
                               [&](Value output) { return live[output.id]; });
  };
  for (auto id = graph.order().rbegin(); id != graph.order().rend(); ++id) {
    if (!is_live(*id)) continue;
    for (const Value input : graph.node(*id).inputs) live[input.id] = true;
  }
  graph.Rebuild(is_live);
}

bool PassIsOn(const Options& options, std::string_view pass) {
  return std::ranges::none_of(options.passes_off,
                              [&](const std::string& off) { return off == pass || off == kAll; });
}

void CheckPassNames(const Registry& registry, const Options& options) {
  if (options.passes_off.empty()) return;
  std::set<std::string_view> names = {kAll,           kDeadNodes, kDuplicateNodes,
                                      kFoldConstants, kMoveViews, kPatterns};
  for (const Pattern& pattern : registry.patterns()) names.insert(pattern.name);
  for (const std::string& name : options.passes_off) {
    if (!names.contains(name)) {
      Fail(ErrorCode::kInvalidOption, "passes_off names ", Quoted(name), "; use any of ",
           Join(names));
    }
  }
}

void Optimize(Graph& graph, const Registry& registry, const Options& options, bool goes_on) {
  // What a pass leaves dead would count as a reader in the next.
  const auto finish = [&](std::string_view pass) {
    graph.Verify(pass);
    if (PassIsOn(options, kDeadNodes)) DropDeadNodes(graph);
  };
  const auto run = [&](std::string_view name, void (*pass)(Graph&)) {
    if (!PassIsOn(options, name)) return;
    pass(graph);
    finish(name);
  };
  finish(kFoldConstants);
  run(kMoveViews, MoveViews);
  run(kDuplicateNodes, MergeDuplicateNodes);
  // This is no optimisation, and cannot be turned off. Patterns carry its marks along.
  MarkExactProducts(graph, goes_on);
  for (const Pattern& pattern : registry.patterns()) {
    if (!PassIsOn(options, kPatterns) || !PassIsOn(options, pattern.name)) continue;
    if (ApplyPattern(graph, pattern, registry, options)) finish(pattern.name);
  }
  graph.Verify(kDeadNodes);
}

}  // namespace oarlock::internal
