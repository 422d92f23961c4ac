#ifndef OARLOCK_FRAMEWORK_GRAPH_MATCHER_H_
#define OARLOCK_FRAMEWORK_GRAPH_MATCHER_H_

#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/graph/builder.h"

namespace oarlock::internal {

// One match of a pattern in a graph.
class GraphMatch final : public Match {
 public:
  GraphMatch(GraphBuilder& builder, const Options& options)
      : graph_(&builder.graph()), options_(&options), dims_vary_(builder.traits().dims_vary()) {}

  std::vector<Value> All(std::string_view label) const override;
  const TensorType& type(Value value) const override { return (*graph_)[value].type; }
  const Tensor* constant(Value value) const override { return graph_->Constant(value); }
  const Op& op(Value value) const override { return NodeOf(value).op; }
  const std::vector<Value>& inputs(Value value) const override { return NodeOf(value).inputs; }
  const Options& options() const override { return *options_; }
  bool needs_exact(Value value) const override { return NodeOf(value).needs_exact; }
  bool dims_vary() const override { return dims_vary_; }

  struct Label {
    std::string_view name;
    Value value;
    // It is set if Any matched the value. The rewrite of an earlier match may then replace it.
    bool outside;
  };
  std::vector<Label> labels;
  // These are the nodes that the match replaces. One may be listed twice.
  std::vector<int> swallowed;
  // These are the nodes that the match only reads through.
  std::vector<int> shared;
  Value result;

 private:
  const GraphNode& NodeOf(Value value) const;

  const Graph* graph_;
  const Options* options_;
  bool dims_vary_;
};

struct Matches {
  std::vector<GraphMatch> found;  // No two matches swallow the same node.
  // These are the nodes at which a match started, each with the reason why it failed or was not
  // longer.
  std::vector<std::pair<int, std::string>> near;
};

// Finds the matches of a pattern. Every value that a match swallows, other than its result, is read
// only within that match and is not an output. All that a match reads comes before its result, so
// replacing it cannot make a cycle.
Matches FindMatches(GraphBuilder& builder, const Pattern& pattern, const Registry& registry,
                    const Options& options);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_MATCHER_H_
