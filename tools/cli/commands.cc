// Validates a command line, and implements the `run`, `explain` and `bench` commands.

#include "oarlock/tools/cli/commands.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <set>

#include "oarlock/framework/paddle/import.h"
#include "oarlock/framework/runtime/runtime.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/tools/cli/check.h"
#include "oarlock/tools/cli/demo.h"
#include "oarlock/tools/cli/inputs.h"
#include "oarlock/tools/cli/npy.h"
#include "oarlock/tools/cli/output_file.h"
#include "oarlock/tools/cli/overwrite.h"
#include "oarlock/tools/cli/print.h"
#include "oarlock/tools/cli/timing.h"
#include "oarlock/tools/cli/verify.h"
#include "oarlock/tools/hosts/c/op_library.h"
#include "oarlock/tools/report/page.h"
#include "oarlock/tools/report/report.h"

namespace oarlock::cli {
namespace {

using internal::Quoted;
using internal::StrCat;

// A loaded model, with the inputs to run it on.
struct Job {
  Session session;
  std::vector<Tensor> inputs;
  std::set<std::filesystem::path> read;  // These files were read, and so must not be overwritten.
};

Job Load(const Request& request, const Options& options) {
  const std::vector<std::string>& arguments = request.arguments;
  std::set<std::filesystem::path> read(request.flag_files.begin(), request.flag_files.end());
  read.insert(request.op_libraries.begin(), request.op_libraries.end());
  InputRequest wanted{.shapes = request.shapes, .max_tensor_bytes = options.max_tensor_bytes};
  if (!arguments.empty()) {
    read.insert(arguments[0]);
    wanted.arguments.assign(arguments.begin() + 1, arguments.end());
  }
  // `run` does not mix given and made-up inputs unless asked to, since the results would look real.
  wanted.may_seed = request.command != "run" || wanted.arguments.empty() || request.seed_missing;
  Session session(arguments.empty()
                      ? DemoProgram()
                      : internal::ImportModelFile(arguments[0], options, {request.registry}, &read),
                  request.registry, options);
  std::vector<Tensor> inputs =
      GatherInputs(session.program().inputs(), wanted, read, request.json ? std::cerr : std::cout);
  return {std::move(session), std::move(inputs), std::move(read)};
}

// Returns the name of an output's file. An output's name comes from the model, so it is shortened
// and stripped of anything that could form a path.
std::string FileName(size_t index, std::string name) {
  name.resize(std::min<size_t>(name.size(), 100));
  std::ranges::replace_if(
      name, [](unsigned char c) { return !absl::ascii_isalnum(c) && c != '-' && c != '.'; }, '_');
  return StrCat(index, "_", name, ".npy");
}

int Run(const Request& request, const Job& job) {
  if (request.arguments.empty()) {
    std::cout << "No model given: running the built-in NHWC network.\n\n";
    PrintPlan(job.session.Explain(job.inputs), {}, /*json=*/false);
    std::cout << "\n";
  }
  const std::vector<Tensor> outputs = job.session.Run(job.inputs);
  const std::vector<std::string>& names = job.session.program().output_names();
  std::vector<std::filesystem::path> files;
  if (const std::filesystem::path folder = request.output_dir; !folder.empty()) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    OARLOCK_ENFORCE(!error, "cannot make ", Quoted(request.output_dir), ": ", error.message());
    for (size_t i = 0; i < names.size(); ++i) files.push_back(folder / FileName(i, names[i]));
    CheckTargets(files, job.read);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    PrintSummary(names[i], outputs[i]);
    if (files.empty()) continue;
    WriteNpy(files[i], outputs[i]);
    std::cout << "  wrote " << files[i].string() << "\n";
  }
  if (!request.verify) return 0;
  return Verify(job.session.program(), request.registry, request.options, job.inputs) ? 0 : 1;
}

// Warms the session up, and returns a Chrome trace of one more run.
std::string Trace(const Job& job) {
  Repeat(0.1, 2, [&] { job.session.Run(job.inputs); });
  std::vector<report::Span> spans;
  const auto start = std::chrono::steady_clock::now();
  const auto now = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  job.session.Run(job.inputs, [&](const StepInfo& step, std::span<const Tensor>, double seconds) {
    const double end = now();
    spans.push_back({step, end - seconds, seconds});
  });
  return report::TraceAsJson(spans, now());
}

int Explain(const Request& request, const Job& job) {
  std::vector<std::filesystem::path> reports = {request.html, request.trace};
  std::erase(reports, "");
  CheckTargets(reports, job.read);
  const std::vector<StepInfo> steps = job.session.Explain(job.inputs);
  std::vector<double> medians;
  if (request.profile) {
    job.session.Run(job.inputs);
    std::vector<std::vector<double>> samples(steps.size());
    Repeat(0.5, 3, [&] {
      size_t step = 0;
      job.session.Run(job.inputs, [&](const StepInfo&, std::span<const Tensor>, double seconds) {
        // A shape that depends on random numbers can change the number of steps between runs.
        if (step < samples.size()) samples[step++].push_back(seconds);
      });
    });
    for (std::vector<double>& times : samples) {
      std::ranges::sort(times);
      medians.push_back(times.empty() ? 0 : times[times.size() / 2]);
    }
  }
  if (!request.html.empty()) {
    const std::string title = request.arguments.empty()
                                  ? "The built-in network"
                                  : std::filesystem::path(request.arguments[0]).filename().string();
    WriteFile(request.html, {report::PlanAsPage(title, job.session.program(), steps, medians)});
  }
  if (!request.trace.empty()) WriteFile(request.trace, {Trace(job)});
  PrintPlan(steps, medians, request.json);
  return 0;
}

int Bench(const Request& request, const Job& job) {
  const auto run = [&] { job.session.Run(job.inputs); };
  const double first = Seconds(run);
  Repeat(0.2, 1, run);
  PrintTimes(first, Repeat(1.0, 5, run), request.json);
  return 0;
}

}  // namespace

int RunCommand(Request request) {
  const std::string& command = request.command;
  const auto require = [](bool holds, const auto&... message) {
    if (!holds) Fail(ErrorCode::kInvalidOption, message...);
  };
  require(command == "run" || command == "explain" || command == "bench" || command == "check" ||
              command == "ops",
          "no command ", Quoted(command), "; use run, explain, bench, check or ops");
  require(
      command == "run" || (!request.verify && !request.seed_missing && request.output_dir.empty()),
      "--verify, --seed_missing and --output_dir go with 'run'");
  require(!request.verify || request.options.precision == Precision::kF32,
          "--verify goes with --precision=f32");
  require(command == "explain" || !request.profile, "--profile goes with 'explain'");
  require(command == "explain" || (request.html.empty() && request.trace.empty()),
          "--html and --trace go with 'explain'");
  require(command != "run" || !request.json,
          "--json goes with 'explain', 'bench', 'check' and 'ops'");
  const auto registry = std::make_shared<Registry>(BuiltinRegistry());
  c_api::LoadedLibraries loaded;
  for (const std::string& path : request.op_libraries)
    c_api::LoadOpLibrary(path, *registry, loaded);
  request.registry = registry;
  // The options are validated first, so that a bad flag is reported before a model is read.
  const Options options = internal::ValidatedOptions(*request.registry, request.options);
  if (command == "ops") {
    require(request.arguments.empty(), "'ops' takes no arguments");
    PrintOps(*request.registry, request.json);
    return 0;
  }
  if (command == "check") {
    require(!request.arguments.empty() && request.shapes.empty(),
            "'check' takes folders, and no --shapes");
    require(request.rtol >= 0 && request.atol >= 0, "--rtol and --atol must not be negative");
    return Check(request) ? 0 : 1;
  }
  CheckReportTarget("--html", request.html);
  CheckReportTarget("--trace", request.trace);
  const Job job = Load(request, options);
  if (command == "run") return Run(request, job);
  return command == "explain" ? Explain(request, job) : Bench(request, job);
}

}  // namespace oarlock::cli
