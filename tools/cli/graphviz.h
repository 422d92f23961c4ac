#ifndef OARLOCK_TOOLS_CLI_GRAPHVIZ_H_
#define OARLOCK_TOOLS_CLI_GRAPHVIZ_H_

#include <string>

namespace oarlock::cli {

// The <svg> element that Graphviz's `dot`, from the PATH, draws for this graph.
std::string DrawGraph(const std::string& graph);

}  // namespace oarlock::cli

#endif  // OARLOCK_TOOLS_CLI_GRAPHVIZ_H_
