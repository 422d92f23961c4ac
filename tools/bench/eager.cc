// Measures the overhead of a repeated eager call on a tiny tensor, beyond the time of its kernel.
#include "oarlock/framework/runtime/eager.h"

#include <benchmark/benchmark.h>

#include <vector>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"
#include "oarlock/tools/cli/timing.h"

namespace oarlock {
namespace {

constexpr int kBatch = 100;

template <class F>
double Nanoseconds(const F& call) {
  const auto batch = [&] {
    for (int i = 0; i < kBatch; ++i) call();
  };
  return cli::Seconds(batch) * 1e9 / kBatch;
}

// Times the bare kernel and the eager call in alternating batches, so that noise affects both
// alike.
template <class T, class... Ts>
void Compare(benchmark::State& state, const T& op, const Ts&... inputs) {
  const Options options{.use_onednn = state.range(0) != 0, .threads = 1};
  const internal::ThreadScope threads(options.threads);
  const Eager eager(DefaultRegistry(), options);

  const Tensor output = eager.Call(op, inputs...);
  const internal::Problem problem{
      op, {inputs.desc()...}, std::vector<Tensor>(sizeof...(Ts)), {output.desc().type()}};
  const internal::Contract kernel = internal::Resolve(*DefaultRegistry(), options, problem,
                                                      {DefaultRegistry()->Kernels(T::kName)})
                                        .contract;
  const auto scratch = internal::Allocate(kernel.scratch_bytes);
  internal::KernelFrame frame{&problem.op, {inputs...}, {output}, scratch.get()};
  ExecutionContext context(frame);

  double alone = 0;
  double called = 0;
  for ([[maybe_unused]] auto iteration : state) {
    alone += Nanoseconds([&] { kernel.run(context); });
    called += Nanoseconds([&] { benchmark::DoNotOptimize(eager.Call(op, inputs...)); });
  }
  state.counters["kernel_ns"] = {alone, benchmark::Counter::kAvgIterations};
  state.counters["overhead_ns"] = {called - alone, benchmark::Counter::kAvgIterations};
}

Tensor Tiny() { return Tensor::FromVector({4, 16}, std::vector<float>(64, 1)); }

void EagerRelu(benchmark::State& state) { Compare(state, Relu{}, Tiny()); }
void EagerAdd(benchmark::State& state) { Compare(state, Add{}, Tiny(), Tiny()); }
void EagerSoftmax(benchmark::State& state) { Compare(state, Softmax{}, Tiny()); }

BENCHMARK(EagerRelu)->ArgName("onednn")->DenseRange(0, 1);
BENCHMARK(EagerAdd)->ArgName("onednn")->DenseRange(0, 1);
BENCHMARK(EagerSoftmax)->ArgName("onednn")->DenseRange(0, 1);

}  // namespace
}  // namespace oarlock

BENCHMARK_MAIN();
