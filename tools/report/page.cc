#include "oarlock/tools/report/page.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <string_view>

#include "oarlock/kernels/backend_names.h"
#include "oarlock/tools/report/graphviz.h"
#include "oarlock/tools/report/report.h"

namespace oarlock::report {
namespace {

using internal::StrCat;

// Graphviz's time grows faster than the graph.
constexpr size_t kMostSteps = 2000;
constexpr size_t kLongestLine = 36;
constexpr size_t kSlowestShown = 10;

struct Look {
  std::string_view name;
  std::string_view colour;
};
constexpr Look kOnednn = {"oneDNN", "#b8d8f5"};
constexpr Look kTuned = {"tuned", "#ddc9f5"};
constexpr Look kNative = {"native", "#c5e8bf"};
constexpr Look kReorder = {"reorder", "#ffc27a"};

constexpr std::string_view kStyle = R"(
body { margin: 0; display: flex; height: 100vh; font: 14px/1.4 sans-serif; color: #1c2430; background: white; }
main { flex: 1; overflow: auto; padding: 16px; }
main svg { display: block; margin: auto; }
aside { width: min(420px, 40vw); overflow: auto; padding: 0 16px; background: #f5f6f8; border-left: 1px solid #ccd; }
h1 { font-size: 18px; overflow-wrap: anywhere; }
h2 { font-size: 14px; margin-bottom: 4px; }
span { padding: 2px 8px; border-radius: 4px; }
td { padding-right: 12px; overflow-wrap: anywhere; }
pre { display: none; padding: 8px; background: white; font-size: 12px; white-space: pre-wrap; overflow-wrap: anywhere; }
pre:target { display: block; }
)";

// For HTML, and for a quoted string of Graphviz's, which reads entities too.
std::string Escaped(const std::string& text) {
  std::string safe;
  for (const char c : ValidUtf8(text)) {
    const bool special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    safe += special ? StrCat("&#", static_cast<int>(c), ";") : std::string(1, c);
  }
  return safe;
}

// A quoted label. A long line keeps its end, where names differ.
std::string Label(const std::vector<std::string>& lines) {
  std::string label;
  for (std::string line : lines) {
    if (line.empty()) continue;
    if (line.size() > kLongestLine) line = "..." + line.substr(line.size() - kLongestLine + 3);
    if (!label.empty()) label += "\\n";
    for (const char c : Escaped(internal::Printable(line))) label.append(c == '\\' ? 2 : 1, c);
  }
  return StrCat("\"", label, "\"");
}

std::string Edge(const std::string& from, const std::string& to, const TensorDesc& tensor) {
  return StrCat(from, " -> ", to,
                " [label=", Label({StrCat(" ", tensor.type()), " " + LayoutName(tensor)}), "]\n");
}

std::string GraphOf(const Program& program, const std::vector<StepInfo>& steps,
                    const std::vector<double>& seconds) {
  std::string dot =
      "digraph plan {\ngraph [ranksep=0.15 nodesep=0.3 nslimit=20]\n"
      "node [shape=box style=\"filled,rounded\" fillcolor=white fontname=Helvetica fontsize=11]\n"
      "edge [fontname=Helvetica fontsize=9 color=gray45 fontcolor=gray25 arrowsize=0.7]\n";
  const double longest = seconds.empty() ? 0 : std::ranges::max(seconds);
  std::set<int> inputs;
  for (size_t i = 0; i < steps.size(); ++i) {
    const StepInfo& step = steps[i];
    const std::string node = StrCat("s", i);
    const bool reorder = step.op == kReorder.name;
    dot +=
        StrCat(node, " [label=",
               Label({step.fused.empty() ? step.op : internal::Join(step.fused, " + "), step.name,
                      StrCat(step.backend, "/", step.kernel,
                             seconds.empty() ? "" : ", " + Milliseconds(seconds[i]))}),
               " fillcolor=\"",
               (reorder                          ? kReorder
                : step.backend == kOnednnBackend ? kOnednn
                : step.backend == kTunedBackend  ? kTuned
                                                 : kNative)
                   .colour,
               "\" penwidth=", std::lround(longest > 0 ? 1 + 4 * seconds[i] / longest : 1),
               reorder ? " shape=hexagon style=filled margin=0" : "", " href=\"#step", i,
               "\" tooltip=\"Step ", i, "\"]\n");
    for (size_t k = 0; k < step.sources.size(); ++k) {
      const auto [writer, input] = step.sources[k];
      if (input >= 0) inputs.insert(input);
      if (writer >= 0 || input >= 0)
        dot += Edge(writer >= 0 ? StrCat("s", writer) : StrCat("in", input), node, step.inputs[k]);
    }
    for (const int result : step.results) {
      dot += StrCat("out", result,
                    " [shape=ellipse label=", Label({program.output_names()[result]}), "]\n");
      dot += step.outputs.size() == 1 ? Edge(node, StrCat("out", result), step.outputs[0])
                                      : StrCat(node, " -> out", result, "\n");
    }
  }
  for (const int input : inputs)
    dot +=
        StrCat("in", input, " [shape=ellipse label=", Label({program.inputs()[input].name}), "]\n");
  return dot + "}\n";
}

std::string Slowest(const std::vector<StepInfo>& steps, const std::vector<double>& seconds) {
  if (seconds.empty()) return "";
  std::vector<size_t> order(steps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return seconds[i]; });
  order.resize(std::min(order.size(), kSlowestShown));
  std::string table = "<h2>The slowest steps, which have thick borders</h2>\n<table>\n";
  for (const size_t i : order) {
    table +=
        StrCat("<tr><td nowrap>", Milliseconds(seconds[i]), "<td nowrap><a href=\"#step", i, "\">",
               steps[i].op, "</a><td>", Escaped(internal::Printable(steps[i].name)), "\n");
  }
  return table + "</table>\n";
}

}  // namespace

std::string PlanAsPage(const std::string& title, const Program& program,
                       const std::vector<StepInfo>& steps, const std::vector<double>& seconds) {
  if (steps.size() > kMostSteps)
    Fail(ErrorCode::kUnsupported, "--html draws at most ", kMostSteps, " steps, and the plan has ",
         steps.size());
  const std::string heading = Escaped(internal::Printable(title));
  std::string page = StrCat("<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n<title>",
                            heading, "</title>\n<style>", kStyle, "</style>\n<main>\n",
                            DrawGraph(GraphOf(program, steps, seconds)), "</main>\n<aside>\n<h1>",
                            heading, "</h1>\n<p>", PlanTotals(steps, seconds), "\n<p>");
  for (const Look& look : {kTuned, kOnednn, kNative, kReorder})
    page += StrCat("<span style=\"background: ", look.colour, "\">", look.name, "</span>\n");
  page +=
      "<p>An edge shows a tensor as its reader takes it. Views and constants are left out. Click a "
      "step for its reasons.\n";
  for (size_t i = 0; i < steps.size(); ++i) {
    std::string lines;
    for (const std::string& line : internal::Split(StepAsText(i, steps[i], seconds), '\n'))
      lines += line + "\n";
    page += StrCat("<pre id=step", i, ">", Escaped(lines), "</pre>\n");
  }
  return StrCat(page, Slowest(steps, seconds), "</aside>\n</html>\n");
}

}  // namespace oarlock::report
