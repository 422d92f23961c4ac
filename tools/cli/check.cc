// Implements `oarlock check`: finds ONNX test cases, runs them and compares the stored outputs.

#include "oarlock/tools/cli/check.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <ranges>
#include <set>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/tools/cli/difference.h"
#include "oarlock/tools/cli/print.h"

namespace oarlock::cli {
namespace {

namespace fs = std::filesystem;
using internal::Quoted;
using internal::StrCat;

// Returns the immediate subfolders of `folder`, sorted by name.
std::vector<fs::path> FoldersIn(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> folders;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_directory(ignored)) folders.push_back(entry->path());
  }
  OARLOCK_ENFORCE(!error, "cannot read ", Quoted(folder.string()), ": ", error.message());
  std::ranges::sort(folders);
  return folders;
}

// Unlike fs::exists, this counts a dangling link, so that opening it reports an error.
bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

// Appends every folder at or below `folder` that has a model.onnx, without searching inside those.
void FindCases(const fs::path& folder, std::vector<fs::path>& cases) {
  if (Exists(folder / "model.onnx")) return cases.push_back(folder);
  for (const fs::path& inner : FoldersIn(folder)) {
    // A symbolic link is followed only if it leads directly to a case, so links cannot form a loop.
    if (!fs::is_symlink(inner) || Exists(inner / "model.onnx")) FindCases(inner, cases);
  }
}

// Reads <prefix>_0.pb, <prefix>_1.pb and so on, up to the first number that has no file. The file
// of a sequence gives the tensors for two of `specs`.
std::vector<Tensor> ReadTensors(const fs::path& folder, std::string_view prefix,
                                const std::vector<InputSpec>& specs, const Options& options) {
  std::vector<Tensor> tensors;
  int number = 0;
  for (fs::path path; Exists(path = folder / StrCat(prefix, "_", number++, ".pb"));) {
    const InputSpec spec = tensors.size() < specs.size() ? specs[tensors.size()] : InputSpec();
    std::ranges::copy(internal::ReadOnnxValue(path, spec, options.max_tensor_bytes),
                      std::back_inserter(tensors));
  }
  return tensors;
}

std::vector<InputSpec> OutputSpecs(const Program& program) {
  const auto& declared = program.data().declared;
  std::vector<InputSpec> specs;
  for (const std::string& name : program.output_names())
    specs.push_back(declared.contains(name) ? declared.at(name) : InputSpec());
  return specs;
}

// Returns the subgraph that computes one output. It keeps all of the inputs, so that it accepts the
// same arguments as the whole program.
Program SubgraphFor(const Program& whole, size_t output) {
  const internal::ProgramData& data = whole.data();
  std::set<int> needed = {data.outputs[output].id};
  for (const internal::Node& node : std::views::reverse(data.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](Value v) { return needed.contains(v.id); }))
      continue;
    for (const Value input : node.inputs) needed.insert(input.id);
    for (const Value result : node.outputs) needed.insert(result.id);
  }
  Program part;
  std::vector<Value> mapped(data.names.size());
  for (size_t i = 0; i < data.inputs.size(); ++i)
    mapped[data.inputs[i].id] = part.Input(whole.inputs()[i]);
  for (const auto& [value, tensor] : data.constants) mapped[value.id] = part.Constant(tensor);
  for (const internal::Node& node : data.nodes) {
    if (!needed.contains(node.outputs[0].id)) continue;
    std::vector<Value> operands = node.inputs;
    for (Value& operand : operands) operand = mapped[operand.id];
    const std::vector<Value> results = part.AddMany(node.op, operands);
    for (size_t i = 0; i < results.size(); ++i) mapped[node.outputs[i].id] = results[i];
  }
  part.Output("", mapped[data.outputs[output].id]);
  return part;
}

// Returns whether the plan for these inputs has an impure op, which is one that draws random
// numbers.
bool DrawsRandomNumbers(Program program, const std::vector<Tensor>& inputs,
                        const Request& request) {
  const std::shared_ptr<const Registry>& registry = request.registry;
  return std::ranges::any_of(
      Session(std::move(program), registry, request.options).Explain(inputs),
      [&](const StepInfo& step) { return !registry->MakeOp(step.op).model().pure(); });
}

// Runs one test_data_set_N folder. A mismatch in an output that depends on random numbers makes the
// case unsupported, unless another output is plainly wrong.
CaseResult RunDataSet(const Session& session, const fs::path& folder, const Request& request) {
  using enum CaseResult::Verdict;
  const std::vector<Tensor> inputs =
      ReadTensors(folder, "input", session.program().inputs(), request.options);
  const std::vector<Tensor> outputs = session.Run(inputs);
  const std::vector<Tensor> stored =
      ReadTensors(folder, "output", OutputSpecs(session.program()), request.options);
  OARLOCK_ENFORCE(stored.size() == outputs.size(), Quoted(folder.string()), " has ", stored.size(),
                  " outputs, and the model ", outputs.size());
  CaseResult result{{}, kPassed};
  for (size_t i = 0; i < outputs.size(); ++i) {
    // ONNX's own runner allows bf16 two steps, since its stored results round after each op.
    const double steps = stored[i].dtype() == DType::kBF16 ? 2 : 1;
    const Tolerance tolerance{std::max(request.rtol, steps * HalfEpsilon(stored[i].dtype())),
                              request.atol};
    const std::string difference = Difference(outputs[i], stored[i], tolerance, "the file");
    if (difference.empty()) continue;
    const std::string subject = "output " + Quoted(session.program().output_names()[i]);
    // Random numbers can explain other values or another shape, but not another dtype.
    if (outputs[i].dtype() != stored[i].dtype() ||
        !DrawsRandomNumbers(SubgraphFor(session.program(), i), inputs, request))
      return {{},
              kWrong,
              StrCat(subject, " of ", Quoted(folder.filename().string()), ": ", difference)};
    result = {{}, kUnsupported, subject + " draws random numbers, which no stored output can hold"};
  }
  return result;
}

// Runs the data sets of one case, and returns the worst verdict among them.
CaseResult RunCase(const fs::path& folder, const Request& request) {
  using enum CaseResult::Verdict;
  try {
    const Session session(ImportOnnx(folder / "model.onnx", request.options, {request.registry}),
                          request.registry, request.options);
    std::vector<fs::path> sets = FoldersIn(folder);
    std::erase_if(sets, [](const fs::path& set) {
      return !set.filename().string().starts_with("test_data_set");
    });
    OARLOCK_ENFORCE(!sets.empty(), "it has no folder test_data_set_0");
    CaseResult worst{folder, kPassed};
    for (const fs::path& set : sets) {
      const CaseResult result = RunDataSet(session, set, request);
      if (result.verdict > worst.verdict) worst = {folder, result.verdict, result.reason};
      if (worst.verdict == kWrong) break;
    }
    return worst;
  } catch (const Error& error) {
    return {folder, error.code() == ErrorCode::kUnsupported ? kUnsupported : kFailed, error.what()};
  }
}

}  // namespace

bool Check(const Request& request) {
  std::vector<fs::path> cases;
  for (const std::string& folder : request.arguments) {
    const size_t before = cases.size();
    FindCases(folder, cases);
    OARLOCK_ENFORCE(cases.size() > before, "there is no model.onnx in or below ", Quoted(folder));
  }
  std::vector<CaseResult> results;
  for (const fs::path& folder : cases) {
    std::ostream& progress = request.json ? std::cerr : std::cout;
    progress << "[" << results.size() + 1 << "/" << cases.size() << "] "
             << internal::Printable(folder.string()) << ": " << std::flush;
    progress << ToString(results.emplace_back(RunCase(folder, request))) << "\n";
  }
  PrintCases(results, request.json);
  return std::ranges::none_of(results, [](const CaseResult& result) {
    return result.verdict >= CaseResult::Verdict::kWrong;
  });
}

}  // namespace oarlock::cli
