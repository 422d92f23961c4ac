// Keeps a model loaded, and answers each line of input with the median time of a short burst, in
// ms. Usage: worker MODEL INPUT.npy [--flag]...

#include <gflags/gflags.h>

#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/platform/flags.h"
#include "oarlock/tools/cli/npy.h"
#include "oarlock/tools/cli/timing.h"

int main(int argc, char** argv) try {
  using namespace oarlock;
  gflags::ParseCommandLineFlags(&argc, &argv, /*remove_flags=*/true);
  OARLOCK_ENFORCE(argc == 3, "usage: worker MODEL INPUT.npy [--flag]...");
  const Options options = OptionsFromFlags();
  const Session session(ImportOnnx(argv[1], *DefaultRegistry()), DefaultRegistry(), options);
  const std::vector<Tensor> inputs = {cli::ReadNpy(argv[2], options.max_tensor_bytes)};
  const auto run = [&] { session.Run(inputs); };
  for (std::string line; std::getline(std::cin, line);) {
    run();  // The other engines have had the caches.
    const std::vector<double> seconds = cli::Repeat(std::stod(line) / 1e3, 3, run);
    std::cout << seconds[seconds.size() / 2] * 1e3 << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "worker: " << error.what() << "\n";
  return 1;
}
