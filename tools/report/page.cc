// Builds the page of `explain --html`: a drawing of the plan beside the details of each step.

#include "oarlock/tools/report/page.h"

#include <absl/strings/str_replace.h>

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

// Larger plans are refused, because Graphviz's time grows faster than the size of the graph.
constexpr size_t kMaxSteps = 2000;
constexpr size_t kLongestLine = 36;
constexpr size_t kSlowestShown = 10;

// One entry of the legend: a kind of step, and the colour of its nodes.
struct LegendEntry {
  std::string_view name;
  std::string_view colour;
};
constexpr LegendEntry kOnednn = {"oneDNN", "#b8d8f5"};
constexpr LegendEntry kTuned = {"tuned", "#ddc9f5"};
constexpr LegendEntry kNative = {"native", "#c5e8bf"};
constexpr LegendEntry kReorder = {"reorder", "#ffc27a"};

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

// Escapes text for HTML, or for a quoted string in Graphviz, which reads the same entities.
std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(
      ValidUtf8(text),
      {{"&", "&#38;"}, {"<", "&#60;"}, {">", "&#62;"}, {"\"", "&#34;"}, {"'", "&#39;"}});
}

// Returns a quoted Graphviz label. A long line loses its start, since names differ at the end.
std::string Label(const std::vector<std::string>& lines) {
  std::vector<std::string> shown;
  for (std::string line : lines) {
    if (line.empty()) continue;
    if (line.size() > kLongestLine) line = "..." + line.substr(line.size() - kLongestLine + 3);
    shown.push_back(absl::StrReplaceAll(Escaped(internal::Printable(line)), {{"\\", "\\\\"}}));
  }
  return StrCat("\"", internal::Join(shown, "\\n"), "\"");
}

std::string Edge(const std::string& from, const std::string& to, const TensorDesc& tensor) {
  return StrCat(from, " -> ", to,
                " [label=", Label({StrCat(" ", tensor.type()), " " + LayoutName(tensor)}), "]\n");
}

// Returns the plan in the DOT language. Step i is the node s<i>, and links to #step<i> on the page.
// The width of its border shows its time.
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

// Returns an HTML table of the slowest steps, or "" if the plan was not profiled.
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
  if (steps.size() > kMaxSteps)
    Fail(ErrorCode::kUnsupported, "--html draws at most ", kMaxSteps, " steps, and the plan has ",
         steps.size());
  const std::string heading = Escaped(internal::Printable(title));
  std::string page = StrCat("<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n<title>",
                            heading, "</title>\n<style>", kStyle, "</style>\n<main>\n",
                            DrawGraph(GraphOf(program, steps, seconds)), "</main>\n<aside>\n<h1>",
                            heading, "</h1>\n<p>", PlanTotals(steps, seconds), "\n<p>");
  for (const LegendEntry& entry : {kTuned, kOnednn, kNative, kReorder})
    page += StrCat("<span style=\"background: ", entry.colour, "\">", entry.name, "</span>\n");
  page +=
      "<p>An edge shows a tensor as its reader takes it. Views and constants are left out. Click a "
      "step for its reasons.\n";
  for (size_t i = 0; i < steps.size(); ++i) {
    std::string lines;
    for (const std::string& line : internal::SplitText(StepAsText(i, steps[i], seconds), '\n'))
      lines += line + "\n";
    page += StrCat("<pre id=step", i, ">", Escaped(lines), "</pre>\n");
  }
  return StrCat(page, Slowest(steps, seconds), "</aside>\n</html>\n");
}

}  // namespace oarlock::report
