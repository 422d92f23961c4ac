#include "oarlock/framework/passes/optimize.h"

#include <algorithm>
#include <string>
#include <unordered_map>

#include <absl/hash/hash.h>
#include "oarlock/framework/graph/rewriter.h"
#include "oarlock/framework/passes/move_views.h"

namespace oarlock::internal {
namespace {

constexpr std::string_view kDeadNodes = "dead_nodes";
constexpr std::string_view kDuplicateNodes = "duplicate_nodes";
constexpr std::string_view kMoveViews = "move_views";
constexpr std::string_view kPatterns = "patterns";
constexpr std::string_view kAll = "all";

// Nodes with equal keys compute the same. An operand is a constant, or else the id of a value. What
// varies counts by its variable, so that merged nodes stay equal for all shapes that the plan fits.
using NodeKey = std::pair<OpKey, std::vector<TensorKey>>;

void MergeDuplicateNodes(GraphBuilder& builder) {
  Graph& graph = builder.graph();
  std::unordered_map<NodeKey, int, absl::Hash<NodeKey>> seen;
  graph.Rebuild([&](int id) {
    const GraphNode& node = graph.node(id);
    if (!node.op.model().pure()) return true;
    NodeKey key(KeyOf(node.op), {});
    key.first.Add(node.varying_op.code());
    for (const Value value : node.inputs) {
      const GraphValue& input = graph[value];
      key.first.Add(input.varying_constant.code(), input.constant.defined() ? -1 : value.id);
      if (input.constant.defined()) key.second.push_back(TensorKey::ByValueIfSmall(input.constant));
    }
    const auto [first, fresh] = seen.emplace(std::move(key), id);
    for (size_t i = 0; !fresh && i < node.outputs.size(); ++i) {
      builder.Replace(node.outputs[i], graph.node(first->second).outputs[i]);
    }
    return fresh;
  });
}

// What a pass leaves dead would count as a reader in the next, so it is dropped at once.
void FinishPass(Graph& graph, std::string_view pass, const Options& options) {
  graph.Verify(pass);
  if (PassIsOn(options, kDeadNodes)) DropDeadNodes(graph);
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

std::set<std::string> PassNames(const Registry& registry) {
  const auto passes = {kAll,       kDeadNodes, kDuplicateNodes, kFoldConstants,
                       kMoveViews, kPatterns,  kViewSlices};
  std::set<std::string> names(passes.begin(), passes.end());
  for (const Pattern& pattern : registry.patterns()) names.insert(pattern.name);
  return names;
}

void Simplify(GraphBuilder& builder, const Registry& registry, const Options& options) {
  FinishPass(builder.graph(), kFoldConstants, options);
  ApplyPatterns(builder, registry, options, /*before_views_move=*/true);
  if (PassIsOn(options, kMoveViews)) MoveViews(builder);
  FinishPass(builder.graph(), kMoveViews, options);
  if (PassIsOn(options, kDuplicateNodes)) MergeDuplicateNodes(builder);
  FinishPass(builder.graph(), kDuplicateNodes, options);
}

void ApplyPatterns(GraphBuilder& builder, const Registry& registry, const Options& options,
                   bool before_views_move) {
  for (const Pattern& pattern : registry.patterns()) {
    if (pattern.before_views_move != before_views_move) continue;
    if (!PassIsOn(options, kPatterns) || !PassIsOn(options, pattern.name)) continue;
    if (ApplyPattern(builder, pattern, registry, options))
      FinishPass(builder.graph(), pattern.name, options);
  }
  builder.graph().Verify(kDeadNodes);
}

}  // namespace oarlock::internal
