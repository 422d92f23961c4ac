#ifndef OARLOCK_FRAMEWORK_GRAPH_REWRITER_H_
#define OARLOCK_FRAMEWORK_GRAPH_REWRITER_H_

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/graph/builder.h"

namespace oarlock::internal {

// Replaces each match of the pattern, and notes near matches on their nodes. It returns whether
// there was a match.
bool ApplyPattern(GraphBuilder& builder, const Pattern& pattern, const Registry& registry,
                  const Options& options);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_REWRITER_H_
