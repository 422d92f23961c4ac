// Compares an eager call through the C interface, whose weights are a constant, with a session's
// run of the same convolution. The two take turns, so that noise affects both alike.

#include <algorithm>
#include <cstdio>
#include <random>
#include <vector>

#include "oarlock/tools/cli/timing.h"
#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::handles {
namespace {

constexpr DLDataType kF32 = {kDLFloat, 32, 1};

struct RandomTensor {
  explicit RandomTensor(std::vector<int64_t> dims)
      : shape(std::move(dims)), values(shape[0] * shape[1] * shape[2] * shape[3]) {
    std::mt19937 random(1);
    std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
  }
  DLTensor View() { return {values.data(), {kDLCPU, 0}, 4, kF32, shape.data()}; }

  std::vector<int64_t> shape;
  std::vector<float> values;
};

Owned<oarlock_session> SessionOfConv(const oarlock_context* context, DLTensor x, DLTensor weights) {
  oarlock_program* made = nullptr;
  Check(oarlock_program_create(context, &made));
  const Owned<oarlock_program> program(made);
  const oarlock_value_info input{sizeof(input), "x", kF32, x.ndim, x.shape};
  std::vector<oarlock_value> values(3);
  Check(oarlock_program_input(made, &input, values.data()));
  Check(oarlock_program_constant(made, &weights, &values[1]));
  Check(oarlock_program_add(made, "conv", nullptr, values.data(), 2, &values[2], 1));
  Check(oarlock_program_output(made, "y", values[2]));
  oarlock_session* session = nullptr;
  Check(oarlock_session_create(made, &session));
  return Owned<oarlock_session>(session);
}

void Compare(int64_t channels, int64_t size) {
  const Owned<oarlock_context> context = MakeContext({{"threads", "2"}});
  RandomTensor x({1, channels, size + 2, size + 2});
  RandomTensor weights({channels, channels, 3, 3});
  RandomTensor y({1, channels, size, size});
  const std::vector<DLTensor> inputs = {x.View(), weights.View()};
  const DLTensor target = y.View();
  const Owned<oarlock_session> session = SessionOfConv(context.get(), inputs[0], inputs[1]);
  oarlock_constant* constant = nullptr;
  Check(oarlock_constant_create(context.get(), &inputs[1], &constant));
  const std::vector<const oarlock_constant*> constants = {nullptr, constant};

  const auto median_ratio = [&](const oarlock_call_options& options) {
    std::vector<double> ratios(101);
    for (double& ratio : ratios) {
      const auto call = [&] {
        Check(oarlock_call_with(context.get(), &options, "conv", nullptr, inputs.data(), 2, nullptr,
                                0));
      };
      const auto run = [&] { Run(session.get(), {inputs[0]}, {.targets = &target}); };
      ratio = cli::Repeat(0, 3, call)[1] / cli::Repeat(0, 3, run)[1];
    }
    std::ranges::sort(ratios);
    return ratios[ratios.size() / 2];
  };
  std::printf("%ld channels of %ldx%ld: %.2f times the session with a constant, and %.2f without\n",
              channels, size, size,
              median_ratio({sizeof(oarlock_call_options), constants.data(), &target}),
              median_ratio({sizeof(oarlock_call_options), nullptr, &target}));
  oarlock_constant_destroy(constant);
}

}  // namespace
}  // namespace oarlock::handles

int main() try {
  for (const int64_t channels : {64, 128, 256, 512})
    oarlock::handles::Compare(channels, 56 * 64 / channels);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
