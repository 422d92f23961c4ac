// Declares the rendering of a graph with Graphviz.

#ifndef OARLOCK_TOOLS_REPORT_GRAPHVIZ_H_
#define OARLOCK_TOOLS_REPORT_GRAPHVIZ_H_

#include <string>

namespace oarlock::report {

// Returns the <svg> element for a graph in the DOT language. Throws kUnsupported if `dot` is not on
// the PATH, or fails.
std::string DrawGraph(const std::string& graph);

}  // namespace oarlock::report

#endif  // OARLOCK_TOOLS_REPORT_GRAPHVIZ_H_
