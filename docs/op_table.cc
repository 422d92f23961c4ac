// Writes docs/op-table.md from the registry and the importer. Given a file, compares it instead.
#include <cstdlib>
#include <exception>
#include <fstream>
#include <iostream>
#include <iterator>
#include <set>
#include <string>
#include <vector>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/paddle/converters/converters.h"
#include "oarlock/kernels/builtins.h"

namespace oarlock::internal {
namespace {

constexpr std::string_view kCommand = "tools/bazel run //docs:op_table";

std::string DTypesOn(const Backend& backend, const std::vector<Kernel>& kernels) {
  std::set<DType> dtypes;
  for (const Kernel& kernel : kernels) {
    if (kernel.backend == backend.name) dtypes.insert(kernel.dtypes.begin(), kernel.dtypes.end());
  }
  return dtypes.size() == AllDTypes().size() ? "any" : Join(dtypes, " ");
}

std::string KernelTable(const Registry& registry) {
  std::string table = "| Op |";
  std::string rule = "|---|";
  for (const Backend& backend : registry.backends()) {
    table += StrCat(" `", backend.name, "` |");
    rule += "---|";
  }
  table += StrCat(" Gradient |\n", rule, "---|\n");
  for (const std::string& op : registry.OpNames()) {
    table += StrCat("| `", op, "` |");
    for (const Backend& backend : registry.backends())
      table += StrCat(" ", DTypesOn(backend, registry.Kernels(op)), " |");
    // An op with no kernel is lowered to ops that have one.
    const bool gradient =
        registry.MakeOp(op).model().has_gradient() || registry.Kernels(op).empty();
    table += gradient ? " yes |\n" : " |\n";
  }
  return table;
}

std::string Paragraph(const std::vector<std::string>& names) {
  constexpr size_t kWidth = 120;
  std::vector<std::string> lines;
  for (const std::string& name : names) {
    if (lines.empty() || lines.back().size() + name.size() + 3 > kWidth) {
      lines.push_back(name);
    } else {
      lines.back() += ", " + name;
    }
  }
  return Join(lines, ",\n") + ".\n";
}

std::string FunctionsParagraph() {
  const std::vector<std::string> ops = OpsDefinedByFunctions();
  return ops.empty() ? ""
                     : StrCat(
                           "\nThese run as the [functions](ops.md#functions) by which ONNX's "
                           "library defines them:\n\n",
                           Paragraph(ops));
}

std::string Page() {
  return StrCat("# Op table\n\n`", kCommand,
                R"(` writes this page. [Ops](ops.md) says what they compute.

## Kernels

The dtypes of the first input that each backend has a kernel for. An op with an f32 kernel
[takes f16 and bf16 too](ops.md#dtypes). A [tuned kernel](kernels.md) or a
[oneDNN kernel](maintainers.md#where-onednn-is-not-used) may decline, and the next one then runs.

)",
                KernelTable(BuiltinRegistry()), R"(
## ONNX

These ops have converters. A few of their forms are [unsupported](ops.md#what-is-unsupported).

)",
                Paragraph(ConvertedOps()), FunctionsParagraph(),
                R"(
## Paddle

These ops of [Paddle's model files](hosts/paddle.md) have converters, in the `.json` format:

)",
                Paragraph(paddle::SupportedOps(/*is_legacy=*/false)),
                "\nAnd in the `.pdmodel` format:\n\n",
                Paragraph(paddle::SupportedOps(/*is_legacy=*/true)));
}

void Compare(const std::string& path) {
  std::ifstream file(path);
  OARLOCK_ENFORCE(std::string(std::istreambuf_iterator<char>(file), {}) == Page(), path,
                  " is out of date. Run: ", kCommand);
}

void Write() {
  const char* workspace = std::getenv("BUILD_WORKSPACE_DIRECTORY");
  OARLOCK_ENFORCE(workspace != nullptr, "run this as: ", kCommand);
  const std::string path = StrCat(workspace, "/docs/op-table.md");
  const std::string page = Page();
  std::ofstream file(path);
  OARLOCK_ENFORCE(file << page << std::flush, "cannot write ", path);
}

}  // namespace
}  // namespace oarlock::internal

int main(int argc, char** argv) try {
  argc > 1 ? oarlock::internal::Compare(argv[1]) : oarlock::internal::Write();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
