// Kernels of our own that are asked before oneDNN's, and decline where they would not win.
// docs/kernels.md has the method and the cost rule of each.

#ifndef OARLOCK_KERNELS_TUNED_PRODUCT_H_
#define OARLOCK_KERNELS_TUNED_PRODUCT_H_

#include <optional>
#include <string>
#include <vector>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/conv/prologue.h"
#include "oarlock/kernels/tuned/gemm/epilogue.h"
#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/kernels/tuned/ops.h"

namespace oarlock::internal::kernels::tuned {

// The most products that may be added one after another in a register. A longer sum drifts.
inline constexpr int64_t kLongestRun = 1 << 15;
inline constexpr std::string_view kWouldDrift = "so long a sum would drift in f32";

// Why no tuned kernel takes a convolution or a matmul, whatever its window, or "". It has `sums`
// sums of `depth` products each.
std::string ProductRefusal(const PrepareContext& p, int64_t sums, int64_t depth);

// What holds for all of Winograd's methods, without and with that.
std::string_view WinogradRefusal(const PrepareContext& p);
std::string WinogradRefusal(const PrepareContext& p, int64_t sums, int64_t depth);

inline constexpr std::string_view kBf16IsFaster = "a kernel that multiplies in bf16 is faster";

// One or two spatial axes as an image. A single axis, or a single row, becomes its height.
std::optional<Image> ImageOf(const Window& window, int64_t channels);

inline bool IsLine(const Image& image) {
  return image.w.input == 1 && image.w.output == 1 && image.w.kernel == 1 && image.w.pad_begin == 0;
}

// Asks for input 1, a convolution's weights, in these panels.
void WantConvPanels(const Panels& panels, int64_t taps, Prepared& prepared);

// Adds `prepare(op, ending, context)` for an op and for its fused form.
template <class Base, class Prepare>
void AddTuned(Registry& registry, const char* name, Prepare prepare) {
  registry.AddKernel<Base>(kTunedBackend, name, {DType::kF32},
                           [=](const Base& op, PrepareContext& p) {
                             return prepare(op, OperandsOf({}, p.num_inputs()), p);
                           });
  registry.AddKernel<Fused<Base>>(
      kTunedBackend, name, {DType::kF32}, [=](const Fused<Base>& op, PrepareContext& p) {
        return prepare(op.base, OperandsOf(op.epilogue.post_ops, p.num_inputs()), p);
      });
}

// Adds `prepare(op, ending, context, opening)` for a convolution in each of its forms.
template <class Prepare>
void AddTunedConv(Registry& registry, const char* name, Prepare prepare) {
  AddTuned<Conv>(registry, name,
                 [=](const Conv& op, const EpilogueSpec& ending, PrepareContext& p) {
                   return prepare(op, ending, p, EmptyPrologue(p));
                 });
  registry.AddKernel<PrologueConv>(
      kTunedBackend, name, {DType::kF32}, [=](const PrologueConv& op, PrepareContext& p) {
        const PrologueConv::Operands operands = op.OperandsAmong(p.num_inputs());
        return PrepareJoined(operands, p, [&](PrepareContext& joined, const PrologueSpec& opening) {
          return prepare(op.conv.base, operands.conv, joined, opening);
        });
      });
}

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_PRODUCT_H_
