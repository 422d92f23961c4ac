#ifndef OARLOCK_FRAMEWORK_GRAPH_RECORDED_MATCH_H_
#define OARLOCK_FRAMEWORK_GRAPH_RECORDED_MATCH_H_

#include <string>
#include <vector>

#include "oarlock/framework/graph/builder.h"
#include "oarlock/framework/graph/transcript.h"

namespace oarlock::internal {

// These call a pattern's code on a match. If the code looks at something that varies, they add a
// rule that calls it again, and requires the same outcome. The pattern and the match's options must
// outlive the shape program.
bool TestPredicate(GraphBuilder& builder, const Pattern& pattern, const Term::Predicate& predicate,
                   const Match& match, Value value);
std::string AskRefusal(GraphBuilder& builder, const Pattern& pattern, const Match& match);
// The ops that the rewrite adds are named after `name`.
Value CallRewrite(GraphBuilder& builder, const Pattern& pattern, const Match& match,
                  const std::string& name);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_GRAPH_RECORDED_MATCH_H_
