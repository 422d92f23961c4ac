// Kernels of our own that are asked before oneDNN's, and decline where they would not win.
// docs/kernels.md has the method and the cost rule of each.

#ifndef OARLOCK_KERNELS_NATIVE_TUNED_TUNED_H_
#define OARLOCK_KERNELS_NATIVE_TUNED_TUNED_H_

#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/ops/fused.h"
#include "oarlock/kernels/native/tuned/loops.h"

namespace oarlock::internal::native {

inline constexpr int kTunedPriority = 101;

void RegisterWinograd(Registry& registry);
void RegisterDepthwise(Registry& registry);
void RegisterOverlapAdd(Registry& registry);
void RegisterDirect(Registry& registry);
void RegisterAttention(Registry& registry);

// Why no tuned kernel takes a convolution or a matmul, whatever its window, or "". It has `sums`
// sums of `depth` products each.
std::string ProductRefusal(const PrepareContext& p, int64_t sums, int64_t depth);

// Whether oneDNN will take this product in bf16.
bool RoundsToBf16(const PrepareContext& p, int64_t depth);

// One or two spatial axes as an image. A single axis, or a single row, becomes its height.
std::optional<Image> ImageOf(const Window& window, int64_t channels);

// Adds `prepare(op, post_ops, context)` for an op and for its fused form.
template <class Base, class Prepare>
void AddTuned(Registry& registry, const char* name, Prepare prepare) {
  const auto add = [&](std::string_view op, PrepareFunction function) {
    registry.AddKernel({std::string(op), std::string(kNativeBackend), name, {DType::kF32},
                        std::move(function), kTunedPriority});
  };
  add(Base::kName, [=](PrepareContext& p) { return prepare(p.op().As<Base>(), {}, p); });
  add(Fused<Base>::kName, [=](PrepareContext& p) {
    const auto& fused = p.op().As<Fused<Base>>();
    return prepare(fused.base, fused.epilogue.post_ops, p);
  });
}

}  // namespace oarlock::internal::native

#endif  // OARLOCK_KERNELS_NATIVE_TUNED_TUNED_H_
