#ifndef OARLOCK_TOOLS_REPORT_GRAPHVIZ_H_
#define OARLOCK_TOOLS_REPORT_GRAPHVIZ_H_

#include <string>

namespace oarlock::report {

// The <svg> element that Graphviz's `dot`, from the PATH, draws for this graph.
std::string DrawGraph(const std::string& graph);

}  // namespace oarlock::report

#endif  // OARLOCK_TOOLS_REPORT_GRAPHVIZ_H_
