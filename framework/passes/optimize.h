// The passes that Options::passes_off can turn off. The graph is verified after each of them.

#ifndef OARLOCK_FRAMEWORK_PASSES_OPTIMIZE_H_
#define OARLOCK_FRAMEWORK_PASSES_OPTIMIZE_H_

#include <set>

#include "oarlock/framework/graph/builder.h"

namespace oarlock::internal {

// This pass runs as each op is added: see GraphBuilder.
inline constexpr std::string_view kFoldConstants = "fold_constants";
// The planner does this one.
inline constexpr std::string_view kViewSlices = "view_slices";

// Returns every name that Options::passes_off may hold.
std::set<std::string> PassNames(const Registry& registry);
bool PassIsOn(const Options& options, std::string_view pass);

void DropDeadNodes(Graph& graph);

// Moves views out of the way of the patterns, and drops dead and duplicate nodes. The few patterns
// that need the views where they were are applied first.
void Simplify(GraphBuilder& builder, const Registry& registry, const Options& options);

// Applies the registry's other patterns, from the highest priority down.
void ApplyPatterns(GraphBuilder& builder, const Registry& registry, const Options& options,
                   bool before_views_move = false);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_PASSES_OPTIMIZE_H_
