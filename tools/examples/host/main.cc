// A host framework in miniature: layers that call Oarlock's ops, and one op of its own.
#include <gflags/gflags.h>

#include <iostream>
#include <numeric>
#include <vector>

#include "lrn.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/runtime/eager.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/platform/flags.h"

namespace {

using oarlock::Tensor;

Tensor Forward(const oarlock::Eager& eager, const std::vector<oarlock::Op>& layers, Tensor x) {
  for (const oarlock::Op& layer : layers) {
    for (const oarlock::StepInfo& step : eager.Explain(layer, {x})) {
      std::cout << step.op << " on " << step.backend << "\n";
    }
    x = eager.Call(layer, x);
  }
  return x;
}

}  // namespace

int main(int argc, char** argv) try {
  gflags::ParseCommandLineFlags(&argc, &argv, /*remove_flags=*/true);
  const oarlock::Eager eager(oarlock::DefaultRegistry(), oarlock::OptionsFromFlags());

  std::vector<float> pixels(32 * 4 * 4);
  std::iota(pixels.begin(), pixels.end(), -100);
  const Tensor y = Forward(
      eager,
      {oarlock::Relu{}, acme::Lrn{}, oarlock::MaxPool{.kernel = {2, 2}}, oarlock::ReduceMean{}},
      Tensor::FromVector({1, 32, 4, 4}, pixels));
  std::cout.precision(4);
  std::cout << "result " << y.ToVector<float>()[0] << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
