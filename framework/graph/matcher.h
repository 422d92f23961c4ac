#ifndef OARLOCK_FRAMEWORK_GRAPH_MATCHER_H_
#define OARLOCK_FRAMEWORK_GRAPH_MATCHER_H_

#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/graph/graph.h"

namespace oarlock::internal {

// One match of a pattern in a graph.
class GraphMatch final : public Match {
 public:
  GraphMatch(const Graph& graph, const Options& options) : graph_(&graph), options_(&options) {}

  std::vector<Value> All(std::string_view label) const override;
  const TensorType& type(Value value) const override { return (*graph_)[value].type; }
  const Tensor* constant(Value value) const override { return graph_->Constant(value); }
  const Op& op(Value value) const override { return NodeOf(value).op; }
  const std::vector<Value>& inputs(Value value) const override { return NodeOf(value).inputs; }
  const Options& options() const override { return *options_; }
  bool needs_exact(Value value) const override { return NodeOf(value).needs_exact; }

  struct Label {
    std::string_view name;
    Value value;
    bool outside;  // Matched by Any, so that the rewrite of an earlier match may replace it.
  };
  std::vector<Label> labels;
  std::vector<int> swallowed;  // Nodes. One may come twice.
  std::vector<int> shared;
  Value result;

 private:
  const GraphNode& NodeOf(Value value) const;

  const Graph* graph_;
  const Options* options_;
};

struct Matches {
  std::vector<GraphMatch> found;  // No two have a swallowed node in common.
  // Nodes at which a match started, with why it failed or was not longer.
  std::vector<std::pair<int, std::string>> near;
};

// Every swallowed value but the result is read within its match only, and is no output. All that a
// match reads comes before its result, so that replacing it cannot make a cycle.
Matches FindMatches(const Graph& graph, const Pattern& pattern, const Registry& registry,
                    const Options& options);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_MATCHER_H_
