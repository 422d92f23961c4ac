// The `oarlock` command. This file defines the flags and maps errors to exit codes; commands.cc
// does the work. docs/cli.md is the manual.

#include <gflags/gflags.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <new>
#include <string>
#include <vector>

#include "oarlock/platform/error.h"
#include "oarlock/platform/flags.h"
#include "oarlock/tools/cli/commands.h"
#include "oarlock/tools/cli/overwrite.h"
#include "oarlock/tools/version.h"

DECLARE_bool(version);

DEFINE_string(output_dir, "", "run: write each output there as <index>_<name>.npy.");
DEFINE_string(op_library, "", "Load these shared objects of ops, with commas between them.");
DEFINE_string(shapes, "", "Sizes of symbolic dims, as batch=4,width=320, or x=4x3x224x224.");
DEFINE_bool(seed_missing, false, "run: make up the inputs that are not given, though others are.");
DEFINE_bool(verify, false, "run: compare each step with the native kernels.");
DEFINE_bool(profile, false, "explain: time each step.");
DEFINE_string(html, "",
              "explain: draw the plan on a page, with Graphviz, and write it to this file.");
DEFINE_string(trace, "", "explain: write a Chrome trace of one run to this file.");
DEFINE_bool(json, false, "explain, bench, check, ops: print JSON.");
DEFINE_double(rtol, 1e-3, "check: the tolerance relative to each stored value.");
DEFINE_double(atol, 1e-7, "check: the absolute tolerance that is added to it.");

namespace {

// gflags keeps only the last value of a flag that is repeated, but shows each to its validator.
std::vector<std::string> op_libraries;
bool NoteOpLibraries(const char*, const std::string& paths) {
  for (std::string& path : oarlock::internal::SplitText(paths, ',')) {
    if (std::ranges::count(op_libraries, path) == 0) op_libraries.push_back(std::move(path));
  }
  return true;
}
DEFINE_validator(op_library, NoteOpLibraries);

constexpr const char* kUsage = R"(usage: oarlock COMMAND [MODEL] [NAME=FILE.npy]... [--flag]...

  run      run the model and sum up each output
  explain  show the steps of its plan
  bench    time it
  check    run folders of ONNX test data: oarlock check DIR...
  ops      list ops, kernels and dtypes

MODEL is an ONNX file, binary or text, or a Paddle model's file or folder.
Without one, a small built-in network runs.
Exit codes: 1 failed comparison or bad flag, 2 damaged file or wrong input, 3 unsupported,
4 a fault in Oarlock, 5 out of memory.
)";

// Prints the usage and Oarlock's own flags, leaving out those that gflags itself defines.
void PrintHelp(const std::vector<gflags::CommandLineFlagInfo>& flags) {
  std::cout << kUsage << "\nFlags:\n";
  for (const auto& flag : flags) {
    if (!flag.filename.ends_with("cli/main.cc") && !flag.filename.ends_with("platform/flags.cc"))
      continue;
    std::cout << "  --" << flag.name << (flag.default_value.empty() ? "" : "=")
              << flag.default_value << "\n      " << flag.description << "\n";
  }
}

int ExitCode(oarlock::ErrorCode code) {
  switch (code) {
    case oarlock::ErrorCode::kInvalidOption:
      return 1;
    case oarlock::ErrorCode::kInvalidArgument:
      return 2;
    case oarlock::ErrorCode::kUnsupported:
      return 3;
    case oarlock::ErrorCode::kOutOfMemory:
      return 5;
    default:
      return 4;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  // `bazel run` starts the program in its runfiles tree, but paths are relative to the user's
  // folder.
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY"))
    std::filesystem::current_path(folder);
  const std::vector<std::string> flag_files = oarlock::cli::FlagFiles({argv + 1, argv + argc});
  gflags::ParseCommandLineNonHelpFlags(&argc, &argv, /*remove_flags=*/true);
  // All of gflags' help flags, such as --helpfull and --helpshort, print the same help.
  std::vector<gflags::CommandLineFlagInfo> flags;
  gflags::GetAllFlags(&flags);
  if (std::ranges::any_of(flags, [](const auto& flag) {
        return !flag.is_default && flag.name.starts_with("help");
      })) {
    PrintHelp(flags);
    return 0;
  }
  if (FLAGS_version) {
    std::cout << "oarlock " << oarlock::kVersion << "\n";
    return 0;
  }
  if (argc < 2) {
    std::cerr << kUsage;
    return 1;
  }
  const int code = oarlock::cli::RunCommand({.command = argv[1],
                                             .arguments = {argv + 2, argv + argc},
                                             .options = oarlock::OptionsFromFlags(),
                                             .output_dir = FLAGS_output_dir,
                                             .shapes = FLAGS_shapes,
                                             .verify = FLAGS_verify,
                                             .profile = FLAGS_profile,
                                             .json = FLAGS_json,
                                             .rtol = FLAGS_rtol,
                                             .atol = FLAGS_atol,
                                             .html = FLAGS_html,
                                             .trace = FLAGS_trace,
                                             .seed_missing = FLAGS_seed_missing,
                                             .flag_files = flag_files,
                                             .op_libraries = op_libraries});
  OARLOCK_ENFORCE(std::cout.flush(), "cannot write to the standard output");
  return code;
} catch (const oarlock::Error& error) {
  std::cerr << "oarlock: " << error.what() << "\n";
  return ExitCode(error.code());
} catch (const std::bad_alloc&) {
  std::cerr << "oarlock: out of memory\n";
  return ExitCode(oarlock::ErrorCode::kOutOfMemory);
} catch (const std::exception& error) {
  std::cerr << "oarlock: " << error.what() << "\n";
  return ExitCode(oarlock::ErrorCode::kInternal);
}
