// Replaces the matches of a pattern, and records for `explain` what each new node stands for.

#include "oarlock/framework/graph/rewriter.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "oarlock/framework/graph/matcher.h"
#include "oarlock/framework/graph/recorded_match.h"

namespace oarlock::internal {
namespace {

void AddNew(std::vector<std::string>& to, const std::vector<std::string>& items) {
  for (const std::string& item : items) {
    if (std::ranges::count(to, item) == 0) to.push_back(item);
  }
}

Provenance ProvenanceOf(const Graph& graph, const GraphMatch& match, const Pattern& pattern) {
  Provenance all;
  std::set<int> seen;
  for (const std::vector<int>* nodes : {&match.shared, &match.swallowed}) {
    for (const int id : *nodes) {
      if (!seen.insert(id).second) continue;
      const GraphNode& node = graph.node(id);
      const Provenance& own = node.provenance;
      if (own.fused.empty()) all.fused.emplace_back(node.op.name());
      all.fused.insert(all.fused.end(), own.fused.begin(), own.fused.end());
      AddNew(all.patterns, own.patterns);
      AddNew(all.not_fused, own.not_fused);
    }
  }
  all.patterns.push_back(pattern.name);
  return all;
}

void Rewrite(GraphBuilder& builder, const GraphMatch& match, const Pattern& pattern) {
  Graph& graph = builder.graph();
  const int first_new = graph.num_values();
  const std::string& name = graph[match.result].name;
  Value value;
  try {
    value = CallRewrite(builder, pattern, match, name);
    OARLOCK_ENFORCE(value.id >= 0 && value.id < graph.num_values(),
                    "its rewrite returned no value");
    builder.Replace(match.result, value);
  } catch (const Error& error) {
    Fail(error.code(), "pattern ", Quoted(pattern.name), ": ", error.what());
  }
  if (value.id < first_new || graph.Producer(value) == nullptr) return;
  graph.Rename(value, name);
  GraphNode& node = graph.node(graph[value].producer);
  if (node.outputs.size() == 1) node.replaced = match.result;
  node.backend = pattern.backend;
  node.provenance = ProvenanceOf(graph, match, pattern);
  const auto exact = [&](int id) { return graph.node(id).needs_exact; };
  node.needs_exact =
      std::ranges::any_of(match.swallowed, exact) || std::ranges::any_of(match.shared, exact);
}

}  // namespace

bool ApplyPattern(GraphBuilder& builder, const Pattern& pattern, const Registry& registry,
                  const Options& options) {
  Graph& graph = builder.graph();
  const Matches matches = FindMatches(builder, pattern, registry, options);
  for (const auto& [id, reason] : matches.near) {
    AddNew(graph.node(id).provenance.not_fused, {StrCat(pattern.name, ": ", reason)});
  }
  if (matches.found.empty()) return false;

  std::unordered_map<int, const GraphMatch*> owners;
  for (const GraphMatch& match : matches.found) {
    for (const int id : match.swallowed) owners[id] = &match;
  }
  graph.Rebuild([&](int id) {
    const auto owner = owners.find(id);
    if (owner == owners.end()) return true;
    if (graph[owner->second->result].producer == id) Rewrite(builder, *owner->second, pattern);
    return false;
  });
  return true;
}

}  // namespace oarlock::internal
