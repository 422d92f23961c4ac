// Holds what the tuned convolution and matmul kernels share: the reasons for which they all
// decline, the reduction of a window to an image, and the helpers that register them.
// docs/kernels.md lists the cost rules.

#ifndef OARLOCK_KERNELS_TUNED_PRODUCT_H_
#define OARLOCK_KERNELS_TUNED_PRODUCT_H_

#include <functional>
#include <optional>
#include <string>

#include "oarlock/framework/core/registry.h"
#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/kernels/tuned/backend.h"
#include "oarlock/kernels/tuned/conv/prologue.h"
#include "oarlock/kernels/tuned/gemm/epilogue.h"
#include "oarlock/kernels/tuned/gemm/panels.h"
#include "oarlock/kernels/tuned/ops.h"

namespace oarlock::internal::kernels::tuned {

// At most this many products may be added one after another in a register. The rounding error of a
// longer f32 sum grows too large, which this library calls drift.
inline constexpr int64_t kMaxSumLength = 1 << 15;
inline constexpr std::string_view kWouldDrift = "so long a sum would drift in f32";

// Returns why no tuned kernel should take this convolution or matmul, whatever its window, or "" if
// one may. The problem consists of `sums` sums of `depth` products each.
std::string ProductRefusal(const PrepareContext& p, int64_t sums, int64_t depth);

// Returns why no Winograd kernel may take the op, or "". The second form also checks the length of
// the sums and ProductRefusal.
std::string_view WinogradRefusal(const PrepareContext& p);
std::string WinogradRefusal(const PrepareContext& p, int64_t sums, int64_t depth);

inline constexpr std::string_view kBf16IsFaster = "a kernel that multiplies in bf16 is faster";
inline constexpr std::string_view kTooMuchPadding = "the padding is far larger than the data";

// Describes a window of one or two spatial axes as an image, and returns nothing for three. If
// there is only one axis or only one row, that axis becomes the height and the width is 1.
std::optional<Image> ImageOf(const Window& window, int64_t channels);

// Returns whether the image is a single column, as ImageOf makes of a one-dimensional problem.
inline bool IsLine(const Image& image) {
  return image.w.input == 1 && image.w.output == 1 && image.w.kernel == 1 && image.w.pad_begin == 0;
}

// Says that the weights hold so many matrices, `stride` apart.
struct Matrices {
  int64_t count = 1;
  int64_t stride = 0;
};

// Asks for weights with these strides to be packed into `panels`, in a way that can be undone.
void WantPanels(const Panels& panels, std::string format, const Panels::Source& strides,
                Prepared& prepared, const Matrices& matrices = {});
// Asks for a convolution's row-major weights to be packed into `panels`, tap by tap.
void WantConvPanels(const Panels& panels, int64_t taps, Prepared& prepared);

// Registers `prepare(op, epilogue_spec, context)` as a kernel of both Base and Fused<Base>.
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

// Registers `prepare(op, epilogue_spec, context, prologue_spec)` as a kernel of Conv, Fused<Conv>
// and PrologueConv.
template <class Prepare>
void AddTunedConv(Registry& registry, const char* name, Prepare prepare) {
  AddTuned<Conv>(registry, name, [=](const Conv& op, const EpilogueSpec& spec, PrepareContext& p) {
    return prepare(op, spec, p, EmptyPrologue(p));
  });
  registry.AddKernel<PrologueConv>(
      kTunedBackend, name, {DType::kF32}, [=](const PrologueConv& op, PrepareContext& p) {
        const PrologueConv::Operands operands = op.OperandsAmong(p.num_inputs());
        return PrepareWithPrologue(operands, p,
                                   std::bind_front(prepare, op.conv.base, operands.conv));
      });
}

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_PRODUCT_H_
