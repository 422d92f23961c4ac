#include "oarlock/framework/ops/random.h"

#include <random>

#include "oarlock/kernels/native/register.h"

namespace oarlock::internal::native {
namespace {

template <class Op>
void Draw(ExecutionContext& c) {
  const Op& op = c.op<Op>();
  std::mt19937_64 bits(op.seed >= 0 ? op.seed : std::random_device()());
  FloatTypes::Dispatch(c.output(0).dtype(), [&]<class T>() {
    std::conditional_t<Op::kNormal, std::normal_distribution<T>, std::uniform_real_distribution<T>>
        distribution;
    std::generate_n(c.output(0).mutable_raw<T>(), c.output(0).size(),
                    [&] { return static_cast<T>(op.offset + op.scale * distribution(bits)); });
  });
}

}  // namespace

void RegisterRandom(Registry& registry) {
  Family<RandomNormalLike, RandomUniformLike>::ForEach([&]<class T>() {
    registry.AddKernel<T>(kNativeBackend, "random", FloatTypes::DTypes(),
                          [](const T&, PrepareContext& p) {
                            return Prepared(p).Want(0, p.input(0).layout).Run(Draw<T>);
                          });
  });
}

}  // namespace oarlock::internal::native
