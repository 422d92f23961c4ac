// Some ops do little more than pass over memory. On a large tensor their reference kernel, which is
// vectorised and reads any layout in place, is the fastest that we have measured
// (tools/bench/ops.cc). This file offers that same kernel once more, at this backend's priority,
// for those problems.

#include <algorithm>

#include "oarlock/framework/core/reorder.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/microkernels.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// On a tensor that does not fill the L1 cache, kernels differ by only a few microseconds.
bool IsLarge(const PrepareContext& p) {
  return std::max(NumElements(p.input(0).dims), NumElements(p.output(0).dims)) >= 1 << 14;
}

bool HasAvx512() { return SimdGemm().lanes == 16; }

// With AVX-512, the next backend's tanh keeps a table of polynomials in registers, and is faster.
bool WinsActivation(const PrepareContext& p) {
  return IsLarge(p) && !(p.op().name() == Tanh::kName && HasAvx512());
}

// Without a broadcast, every kernel runs at the speed of the memory.
bool WinsBinary(const PrepareContext& p) {
  return IsLarge(p) && p.input(0).dims != p.input(1).dims;
}

// Without AVX-512, the reference kernel is the only vectorised gradient of a softmax.
bool WinsSoftmaxGrad(const PrepareContext& p) { return IsLarge(p) || !HasAvx512(); }

// A slice that keeps its axis order is copied run by run.
bool WinsReorder(const PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  return !x.layout.blocked() && ExtentOf(x).size() > NumElements(x.dims) &&
         Equivalent({x.dims, DenseLike(x)}, p.op().As<Reorder>().Target(x.dims));
}

// Registers the reference kernel of each op again, under the same name, so that it is asked first
// wherever `wins` holds. The reference kernel is an op's last candidate.
template <class Ops>
void Promote(Registry& registry, bool (*wins)(const PrepareContext&),
             const std::vector<DType>& dtypes = {DType::kF32}) {
  Ops::ForEach([&]<class T>() {
    const Kernel& reference = registry.Kernels(T::kName).back();
    registry.AddKernel({reference.op, std::string(kTunedBackend), reference.name, dtypes,
                        [wins, prepare = reference.prepare](PrepareContext& p) {
                          return wins(p) ? prepare(p) : Decline("it is no faster on this problem");
                        }});
  });
}

}  // namespace

void RegisterLargeTensors(Registry& registry) {
  Promote<ActivationOps>(registry, WinsActivation);
  Promote<ActivationGradOps>(registry, IsLarge);
  Promote<BinaryOps>(registry, WinsBinary);
  Promote<SoftmaxOps>(registry, IsLarge);
  Promote<SoftmaxGradOps>(registry, WinsSoftmaxGrad);
  Promote<Family<BatchNorm, BatchNormTraining, ChannelShuffle, ConcatGrad, GroupNorm, LayerNormGrad,
                 PreluGrad, ReduceSumGrad>>(registry, IsLarge);
  Promote<Family<Reorder>>(registry, WinsReorder);
  Promote<Family<Concat>>(registry, IsLarge, {DType::kF32, DType::kI8, DType::kU8});
}

}  // namespace oarlock::internal::kernels::tuned
