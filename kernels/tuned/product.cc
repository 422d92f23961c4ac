// Implements the refusals and helpers that the tuned convolution and matmul kernels share.

#include "oarlock/kernels/tuned/product.h"

namespace oarlock::internal::kernels::tuned {

std::string ProductRefusal(const PrepareContext& p, int64_t sums, int64_t depth) {
  const double multiply_adds = static_cast<double>(sums) * depth;
  const int64_t weights = NumElements(p.input(kWeights).dims);
  if (weights == 0 || p.input(kData).dims.Contains(0)) return "an operand is empty";
  // A problem with many weights is taken at every input size. Otherwise another backend would take
  // the small sizes, and keep a second packed copy of the weights. So is one whose shape may be new
  // on each call, since these kernels generate no code for it.
  if (weights < 4096 && multiply_adds < 1 << 17 && p.problem().open_dims != OpenDims::kInner)
    return "the problem is too small to gain";
  if (p.constant(kWeights) == nullptr && multiply_adds / weights < 128)
    return "the weights are not constant, and too little used to be packed each time";
  return "";
}

std::string_view WinogradRefusal(const PrepareContext& p) {
  if (p.options().strict_math) return "strict_math is on, and it rounds more than a plain sum";
  if (p.problem().needs_exact)
    return "a later op would tell a zero or a whole number from a rounded one";
  return SimdWinograd(2).input == nullptr ? "it needs AVX2" : "";
}

std::string WinogradRefusal(const PrepareContext& p, int64_t sums, int64_t depth) {
  const std::string_view why = WinogradRefusal(p);
  if (why.empty() && depth > 4 * kMaxSumLength) return std::string(kWouldDrift);
  return why.empty() ? ProductRefusal(p, sums, depth) : std::string(why);
}

void WantPanels(const Panels& panels, std::string format, const Panels::Source& strides,
                Prepared& prepared, const Matrices& matrices) {
  const auto pack = [=](const Tensor& weights, std::byte* packed) {
    Panels::Source source = strides;
    for (int64_t i = 0; i < matrices.count; ++i) {
      source.data = weights.raw<float>() + i * matrices.stride;
      panels.Pack(source, packed + i * panels.bytes());
    }
  };
  const auto unpack = [=](const std::byte* packed, std::byte* weights) {
    for (int64_t i = 0; i < matrices.count; ++i)
      panels.Unpack(packed + i * panels.bytes(), strides,
                    reinterpret_cast<float*>(weights) + i * matrices.stride);
  };
  prepared.Pack(kWeights, std::move(format), matrices.count * panels.bytes(), pack, unpack);
}

void WantConvPanels(const Panels& panels, int64_t taps, Prepared& prepared) {
  WantPanels(panels, "conv panels", {nullptr, panels.depth(), taps, taps, 1}, prepared);
}

std::optional<Image> ImageOf(const Window& window, int64_t channels) {
  if (window.rank() > 2) return std::nullopt;
  const auto [unused, h, w] = To3d(window);
  const bool one_row = h.input == 1 && h.output == 1 && h.kernel == 1 && h.pad_begin == 0;
  return one_row ? Image{w, {}, channels} : Image{h, w, channels};
}

}  // namespace oarlock::internal::kernels::tuned
