// Kernels of our own that are asked before oneDNN's, and decline where they would not win.
// docs/kernels.md has the method and the cost rule of each.

#ifndef OARLOCK_KERNELS_NATIVE_TUNED_TUNED_H_
#define OARLOCK_KERNELS_NATIVE_TUNED_TUNED_H_

#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/ops/composite.h"
#include "oarlock/framework/ops/fused.h"
#include "oarlock/kernels/native/tuned/finisher.h"
#include "oarlock/kernels/native/tuned/panels.h"
#include "oarlock/kernels/native/tuned/prefix.h"

namespace oarlock::internal::native {

inline constexpr int kTunedPriority = 101;

// The most products that may be added one after another in a register. A longer sum drifts.
inline constexpr int64_t kLongestRun = 1 << 15;
inline constexpr std::string_view kWouldDrift = "so long a sum would drift in f32";

void RegisterWinograd(Registry& registry);
void RegisterWinogradTransposed(Registry& registry);
void RegisterWinogradLine(Registry& registry);
void RegisterDepthwise(Registry& registry);
void RegisterOverlapAdd(Registry& registry);
void RegisterDirect(Registry& registry);
void RegisterWeightsGrad(Registry& registry);
void RegisterAttention(Registry& registry);

// Why no tuned kernel takes a convolution or a matmul, whatever its window, or "". It has `sums`
// sums of `depth` products each.
std::string ProductRefusal(const PrepareContext& p, int64_t sums, int64_t depth);

// What holds for all of Winograd's methods, without and with that.
std::string_view WinogradRefusal(const PrepareContext& p);
std::string WinogradRefusal(const PrepareContext& p, int64_t sums, int64_t depth);

// Whether oneDNN will take this product in bf16.
bool RoundsToBf16(const PrepareContext& p, int64_t depth);

// One or two spatial axes as an image. A single axis, or a single row, becomes its height.
std::optional<Image> ImageOf(const Window& window, int64_t channels);

inline bool IsLine(const Image& image) {
  return image.w.input == 1 && image.w.output == 1 && image.w.kernel == 1 && image.w.pad_begin == 0;
}

// For an op whose inputs are x, the weights, perhaps a bias, and the post-ops' operands.
inline Ending EndingOf(const std::vector<PostOp>& post_ops, int inputs) {
  return {FirstOperand(post_ops, inputs) == 3 ? 2 : -1, post_ops};
}

// Asks for input 1, a convolution's weights, in these panels.
void WantConvPanels(const Panels& panels, int64_t taps, Prepared& prepared);

// Adds `prepare(op, context)`.
template <class T, class Prepare>
void AddTunedOnly(Registry& registry, const char* name, Prepare prepare) {
  registry.AddKernel({std::string(T::kName),
                      std::string(kNativeBackend),
                      name,
                      {DType::kF32},
                      [=](PrepareContext& p) { return prepare(p.op().As<T>(), p); },
                      kTunedPriority});
}

// Adds `prepare(op, ending, context)` for an op and for its fused form.
template <class Base, class Prepare>
void AddTuned(Registry& registry, const char* name, Prepare prepare) {
  AddTunedOnly<Base>(registry, name, [=](const Base& op, PrepareContext& p) {
    return prepare(op, EndingOf({}, p.num_inputs()), p);
  });
  AddTunedOnly<Fused<Base>>(registry, name, [=](const Fused<Base>& op, PrepareContext& p) {
    return prepare(op.base, EndingOf(op.epilogue.post_ops, p.num_inputs()), p);
  });
}

// Adds `prepare(op, ending, context, opening)` for a convolution in each of its forms.
template <class Prepare>
void AddTunedConv(Registry& registry, const char* name, Prepare prepare) {
  AddTuned<Conv>(registry, name, [=](const Conv& op, const Ending& ending, PrepareContext& p) {
    return prepare(op, ending, p, PlainOpening(p));
  });
  AddTunedOnly<PrefixedConv>(registry, name, [=](const PrefixedConv& op, PrepareContext& p) {
    const Ending ending{op.SecondPart(p.num_inputs()) == 3 ? 2 : -1, op.conv.epilogue.post_ops};
    return PrepareJoined(op, p, [&](PrepareContext& joined, const Opening& opening) {
      return prepare(op.conv.base, ending, joined, opening);
    });
  });
}

}  // namespace oarlock::internal::native

#endif  // OARLOCK_KERNELS_NATIVE_TUNED_TUNED_H_
