#ifndef OARLOCK_FRAMEWORK_PASSES_OPTIMIZE_H_
#define OARLOCK_FRAMEWORK_PASSES_OPTIMIZE_H_

#include <string_view>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/graph/graph.h"

namespace oarlock::internal {

// It runs as nodes are added: see Graph's evaluator.
inline constexpr std::string_view kFoldConstants = "fold_constants";

bool PassIsOn(const Options& options, std::string_view pass);

// Throws kInvalidOption if passes_off has a name that is neither a pass nor a pattern.
void CheckPassNames(const Registry& registry, const Options& options);

void DropDeadNodes(Graph& graph);

// Runs the passes and then the registry's patterns, and verifies the graph after each. A graph that
// `goes_on` is a stage of its program, and not the last.
void Optimize(Graph& graph, const Registry& registry, const Options& options, bool goes_on);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_OPTIMIZE_H_
