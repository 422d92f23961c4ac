// Runs Graphviz's `dot` as a child process.

#include "oarlock/tools/report/graphviz.h"

#include <array>
#include <cstdio>
#include <memory>

#include "oarlock/platform/error.h"

namespace oarlock::report {

std::string DrawGraph(const std::string& graph) {
  // The graph is passed in an anonymous temporary file, so no text from a model reaches the shell.
  const std::unique_ptr<FILE, int (*)(FILE*)> source(std::tmpfile(), std::fclose);
  OARLOCK_ENFORCE(
      source && std::fputs(graph.c_str(), source.get()) >= 0 && std::fflush(source.get()) == 0,
      "cannot write a temporary file");
  // NOLINTNEXTLINE(bugprone-command-processor)
  FILE* dot = popen(internal::StrCat("dot -Tsvg /dev/fd/", fileno(source.get())).c_str(), "r");
  OARLOCK_ENFORCE(dot != nullptr, "cannot start a shell");
  std::string svg;
  std::array<char, 1 << 16> part;
  while (const size_t count = std::fread(part.data(), 1, part.size(), dot))
    svg.append(part.data(), count);
  const size_t start = svg.find("<svg");
  if (pclose(dot) != 0 || start == std::string::npos)
    Fail(ErrorCode::kUnsupported, "--html needs Graphviz, but 'dot' is not on the PATH, or failed");
  return svg.substr(start);
}

}  // namespace oarlock::report
