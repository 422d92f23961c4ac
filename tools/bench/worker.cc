// Oarlock's benchmark worker, which speaks the protocol that timing.py describes.
// Usage: worker MODEL [--flag]...

#include <gflags/gflags.h>

#include <exception>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/framework/paddle/import.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/platform/flags.h"
#include "oarlock/tools/cli/inputs.h"
#include "oarlock/tools/cli/npy.h"
#include "oarlock/tools/cli/timing.h"

namespace {

using namespace oarlock;

Attribute AttributeOf(const nlohmann::json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  return value.get<std::vector<int64_t>>();
}

// Reads the JSON that programs.py writes. Values are numbered in the order in which they are made.
Program ReadProgram(const std::string& path) {
  const nlohmann::json text = nlohmann::json::parse(std::ifstream(path));
  Program program;
  std::vector<Value> values;
  const auto listed = [&](const nlohmann::json& numbers) {
    std::vector<Value> some;
    for (const size_t number : numbers) some.push_back(values.at(number));
    return some;
  };
  for (const nlohmann::json& node : text["nodes"]) {
    if (node.contains("input")) {
      values.push_back(program.Input({node["input"], node["integer"] ? DType::kI64 : DType::kF32}));
      continue;
    }
    AttributeMap attributes;
    for (const auto& [name, value] : node["attributes"].items())
      attributes.emplace(name, AttributeOf(value));
    const Op op = DefaultRegistry()->MakeOp(node["op"].get<std::string>(), attributes);
    std::ranges::copy(program.AddMany(op, listed(node["inputs"])), std::back_inserter(values));
  }
  for (const Value output : listed(text["outputs"])) program.Output("", output);
  for (const Value gradient :
       AppendBackward(program, values.at(text["loss"]), listed(text["parameters"])))
    program.Output("", gradient);
  return program;
}

}  // namespace

int main(int argc, char** argv) try {
  gflags::ParseCommandLineFlags(&argc, &argv, /*remove_flags=*/true);
  OARLOCK_ENFORCE(argc == 2, "usage: worker MODEL [--flag]...");
  const Options options = OptionsFromFlags();
  std::optional<Session> session;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  const auto run = [&] { outputs = session->Run(inputs); };
  std::cout << "0\n" << std::flush;
  for (std::string line; std::getline(std::cin, line);) {
    const nlohmann::json request = nlohmann::json::parse(line);
    double seconds = 0;
    if (request.contains("load")) {
      const std::string model = argv[1];
      seconds = cli::Seconds([&] {
        session.emplace(model.ends_with(".json") ? ReadProgram(model) : ImportModel(model, options),
                        DefaultRegistry(), options);
      });
    } else if (request.contains("run")) {
      std::vector<std::string> files;
      for (const auto& [name, path] : request["run"].items())
        files.push_back(name + "=" + path.get<std::string>());
      std::set<std::filesystem::path> read;
      inputs = cli::GatherInputs(session->program().inputs(),
                                 {.arguments = files, .max_tensor_bytes = options.max_tensor_bytes},
                                 read, std::cerr);
      seconds = cli::Seconds(run);
    } else if (request.contains("save")) {
      cli::WriteNpy(request["save"].get<std::string>(), outputs.at(request["output"]));
    } else if (request.contains("profile")) {
      std::ofstream steps(request["profile"].get<std::string>());
      session->Run(inputs, [&](const StepInfo& step, const auto&, double took) {
        steps << nlohmann::json{step.op, step.backend, step.kernel, ToString(step.inputs[0]),
                                took * 1e3}
              << '\n';
      });
    } else {
      run();  // This run refills the caches, which the other engines have just used.
      const std::vector<double> times = cli::Repeat(request["burst"].get<double>() / 1e3, 3, run);
      seconds = times[times.size() / 2];
    }
    std::cout << seconds * 1e3 << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "worker: " << error.what() << "\n";
  return 1;
}
