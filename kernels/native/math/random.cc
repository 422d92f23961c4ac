// The kernels that draw random numbers. They run on one thread, so a seed always gives the same
// values.

#include "oarlock/framework/ops/math/random.h"

#include <random>

#include "oarlock/kernels/native/backend.h"

namespace oarlock::internal::kernels::native {
namespace {

template <bool normal>
void Fill(Tensor& y, double offset, double scale, uint64_t seed) {
  std::mt19937_64 bits(seed);
  FloatTypes::Dispatch(y.dtype(), [&]<class T>() {
    std::conditional_t<normal, std::normal_distribution<T>, std::uniform_real_distribution<T>>
        distribution;
    std::generate_n(y.mutable_raw<T>(), y.size(),
                    [&] { return static_cast<T>(offset + scale * distribution(bits)); });
  });
}

// Draws from the op's seed, or from a fresh one if that is negative.
template <class Op>
void Draw(ExecutionContext& c) {
  const Op& op = c.op<Op>();
  Fill<Op::kNormal>(c.output(0), op.offset, op.scale,
                    op.seed >= 0 ? op.seed : std::random_device()());
}

// Draws from a seed that combines the op's own with the run number in input 1.
void DrawFromSequence(ExecutionContext& c) {
  const auto& op = c.op<RandomSequence>();
  const uint64_t seed = (*c.input(1).raw<uint64_t>() << 32) + op.seed;
  (op.normal ? Fill<true> : Fill<false>)(c.output(0), op.offset, op.scale, seed);
}

// Adds the number of earlier runs to input 0.
void CountRun(ExecutionContext& c) {
  const auto& count = c.op<RunNumber>().count;
  *c.output(0).mutable_raw<uint64_t>() = *c.input(0).raw<uint64_t>() + (count ? (*count)++ : 0);
}

}  // namespace

void RegisterRandom(Registry& registry) {
  AddKernels<Family<RandomNormalLike, RandomUniformLike>>(
      registry, "random", FloatTypes::DTypes(), []<class T>(const T&, PrepareContext& p) {
        return Prepared(p).Want(0, p.input(0).layout).Run(Draw<T>);
      });
  AddKernel<RandomSequence>(registry, "random", FloatTypes::DTypes(),
                            [](const RandomSequence&, PrepareContext& p) {
                              return Prepared(p).Want(0, p.input(0).layout).Run(DrawFromSequence);
                            });
  AddKernel<RunNumber>(registry, "random", {DType::kI64}, CountRun);
}

}  // namespace oarlock::internal::kernels::native
