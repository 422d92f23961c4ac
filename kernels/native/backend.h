// The native backend is the reference: it has a kernel for every op and accepts every problem.

#ifndef OARLOCK_KERNELS_NATIVE_BACKEND_H_
#define OARLOCK_KERNELS_NATIVE_BACKEND_H_

#include "oarlock/framework/core/registry.h"
#include "oarlock/kernels/backend_names.h"

namespace oarlock::internal::kernels::native {

// Adds the backend with all its kernels and fusion patterns.
void RegisterBackend(Registry& registry);

// Gives a fallback for bf16 to each op for which only other backends take that dtype. Call it once
// those have been added.
void RegisterWidened(Registry& registry);

// Registers the op T together with its reference kernel, so that no separate list of ops has to be
// kept. `function` has one of the forms that Registry::AddKernel takes.
template <class T>
void AddKernel(Registry& registry, std::string_view name, const std::vector<DType>& dtypes,
               const auto& function) {
  registry.AddOps<T>();
  registry.AddKernel<T>(kNativeBackend, name, dtypes, function);
}

// Does the same for every op in the Family `Ops`, with one generic `prepare(op, context)`.
template <class Ops>
void AddKernels(Registry& registry, std::string_view name, const std::vector<DType>& dtypes,
                const auto& prepare) {
  Ops::ForEach([&]<class T>() { AddKernel<T>(registry, name, dtypes, prepare); });
}

// RegisterBackend calls these. Each adds the kernels of one source file.
void RegisterActivations(Registry& registry);
void RegisterBatchNorm(Registry& registry);
void RegisterAdaptivePool(Registry& registry);
void RegisterChannels(Registry& registry);
void RegisterFilters(Registry& registry);
void RegisterGroupNorm(Registry& registry);
void RegisterLists(Registry& registry);
void RegisterLayerNorm(Registry& registry);
void RegisterElementwiseGrads(Registry& registry);
void RegisterLoss(Registry& registry);
void RegisterConv(Registry& registry);
void RegisterConvTranspose(Registry& registry);
void RegisterFused(Registry& registry);
void RegisterCast(Registry& registry);
void RegisterIndexing(Registry& registry);
void RegisterLogic(Registry& registry);
void RegisterRandom(Registry& registry);
void RegisterRemap(Registry& registry);
void RegisterResize(Registry& registry);
void RegisterCumulative(Registry& registry);
void RegisterQuantize(Registry& registry);
void RegisterQuantizedProducts(Registry& registry);
void RegisterElementwise(Registry& registry);
void RegisterMatmul(Registry& registry);
void RegisterMovement(Registry& registry);
void RegisterPool(Registry& registry);
void RegisterRecurrent(Registry& registry);
void RegisterReduce(Registry& registry);
void RegisterSoftmax(Registry& registry);
void RegisterGridSample(Registry& registry);
void RegisterRoiPool(Registry& registry);
void RegisterSuppression(Registry& registry);
void RegisterCol2Im(Registry& registry);
void RegisterLinearAttention(Registry& registry);
void RegisterLinearAlgebra(Registry& registry);
void RegisterFourier(Registry& registry);
void RegisterCounting(Registry& registry);
void RegisterPacking(Registry& registry);

}  // namespace oarlock::internal::kernels::native

#endif  // OARLOCK_KERNELS_NATIVE_BACKEND_H_
