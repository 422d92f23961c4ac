// Keeps a model loaded, and answers each line of input with the median time of a short burst, in
// ms. Usage: worker MODEL INPUT.npy [--flag]...

#include <gflags/gflags.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/platform/flags.h"
#include "oarlock/tools/cli/npy.h"

int main(int argc, char** argv) try {
  using namespace oarlock;
  using Clock = std::chrono::steady_clock;
  gflags::ParseCommandLineFlags(&argc, &argv, /*remove_flags=*/true);
  OARLOCK_ENFORCE(argc == 3, "usage: worker MODEL INPUT.npy [--flag]...");
  const Options options = OptionsFromFlags();
  const Session session(ImportOnnx(argv[1], *DefaultRegistry()), DefaultRegistry(), options);
  const std::vector<Tensor> inputs = {cli::ReadNpy(argv[2], options.max_tensor_bytes)};
  for (std::string line; std::getline(std::cin, line);) {
    session.Run(inputs);  // The other engines have had the caches.
    std::vector<double> times;
    double left = std::stod(line);
    while (left > 0 || times.size() < 3) {
      const auto start = Clock::now();
      session.Run(inputs);
      times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
      left -= times.back();
    }
    std::ranges::sort(times);
    std::cout << times[times.size() / 2] << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "worker: " << error.what() << "\n";
  return 1;
}
