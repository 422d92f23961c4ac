// Oarlock's end of the protocol in timing.py. Usage: worker MODEL [--flag]...

#include <gflags/gflags.h>

#include <exception>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/platform/flags.h"
#include "oarlock/tools/cli/inputs.h"
#include "oarlock/tools/cli/npy.h"
#include "oarlock/tools/cli/timing.h"

int main(int argc, char** argv) try {
  using namespace oarlock;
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
      seconds = cli::Seconds(
          [&] { session.emplace(ImportOnnx(argv[1], options), DefaultRegistry(), options); });
    } else if (request.contains("run")) {
      std::vector<std::string> files;
      for (const auto& [name, path] : request["run"].items())
        files.push_back(name + "=" + path.get<std::string>());
      inputs = cli::GatherInputs(session->program().inputs(), files, "", options.max_tensor_bytes,
                                 std::cerr);
      seconds = cli::Seconds(run);
    } else if (request.contains("save")) {
      cli::WriteNpy(request["save"].get<std::string>(), outputs[0]);
    } else {
      run();  // The other engines have had the caches.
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
