// Checks window attributes, and computes padding and output sizes.

#include "oarlock/framework/ops/nn/window.h"

#include <array>

#include "oarlock/platform/buffer.h"

namespace oarlock {

std::span<const EnumName<AutoPad>> NamesOf(AutoPad) {
  static constexpr auto kNames = std::to_array<EnumName<AutoPad>>({
      {"NOTSET", AutoPad::kNone},
      {"VALID", AutoPad::kValid},
      {"SAME_UPPER", AutoPad::kSameUpper},
      {"SAME_LOWER", AutoPad::kSameLower},
      // These two are Paddle's names, and those above are ONNX's.
      {"EXPLICIT", AutoPad::kNone},
      {"SAME", AutoPad::kSame},
  });
  return kNames;
}

namespace internal {
namespace {

// The limit on kernel sizes, strides, dilations and pads. No sum or product of two can overflow.
constexpr int64_t kMaxWindowValue = int64_t{1} << 30;

// Checks an attribute that has a value for each spatial axis. `least` is both the minimum and the
// default.
Dims PerAxis(std::string_view name, const Dims& values, int rank, int64_t least) {
  if (values.empty()) return Dims::Filled(rank, least);
  OARLOCK_ENFORCE(values.size() == rank, name, " ", values, " must have ", rank, " values");
  for (const int64_t value : values) {
    OARLOCK_ENFORCE(value >= least && value <= kMaxWindowValue, name, " ", values, " must be from ",
                    least, " to ", kMaxWindowValue);
  }
  return values;
}

}  // namespace

Window DescribeWindow(const Dims& x, const Dims& kernel, const Dims& strides, const Dims& dilations,
                      const Dims& pads) {
  const int rank = x.size() - 2;
  OARLOCK_ENFORCE(rank >= 1, "x needs a batch axis, a channel axis and a spatial axis");
  if (rank > 3) Fail(ErrorCode::kUnsupported, "more than 3 spatial axes");
  OARLOCK_ENFORCE(!kernel.empty(), "the kernel size is missing");
  OARLOCK_ENFORCE(pads.empty() || pads.size() == rank || pads.size() == 2 * rank, "pads ", pads,
                  " must have ", rank, " or ", 2 * rank, " values");
  const bool two_sided = pads.size() == 2 * rank;
  return {.input = x.Slice(2, x.size()),
          .kernel = PerAxis("the kernel size", kernel, rank, 1),
          .strides = PerAxis("strides", strides, rank, 1),
          .dilations = PerAxis("dilations", dilations, rank, 1),
          .pads_begin = PerAxis("pads", two_sided ? pads.Slice(0, rank) : pads, rank, 0),
          .pads_end = PerAxis("pads", two_sided ? pads.Slice(rank, 2 * rank) : pads, rank, 0)};
}

Window ForwardWindow(Window w, AutoPad auto_pad, Overhang overhang) {
  for (int i = 0; i < w.rank(); ++i) {
    if (auto_pad != AutoPad::kNone) {
      const int64_t reach = (CeilDiv(w.input[i], w.strides[i]) - 1) * w.strides[i] + w.Span(i);
      const int64_t total =
          auto_pad == AutoPad::kValid ? 0 : std::max<int64_t>(reach - w.input[i], 0);
      w.pads_begin[i] = auto_pad == AutoPad::kSameLower ? total - total / 2 : total / 2;
      w.pads_end[i] = total - w.pads_begin[i];
    }
    const int64_t padded = w.input[i] + w.pads_begin[i] + w.pads_end[i];
    const bool ceil_mode =
        overhang == Overhang::kLastWindow ||
        (overhang == Overhang::kOnlyWindow && w.input[i] > 0 && padded < w.Span(i));
    const int64_t room = padded - w.Span(i) + (ceil_mode ? w.strides[i] - 1 : 0);
    OARLOCK_ENFORCE(room >= 0, "the window spans ", w.Span(i), " on spatial axis ", i,
                    ", where the padded input has only ", padded);
    int64_t steps = room / w.strides[i];
    // Rounding up must not add a window that starts past the end of the input.
    if (ceil_mode && steps * w.strides[i] >= w.input[i] + w.pads_begin[i]) --steps;
    w.output.push_back(steps + 1);
  }
  return w;
}

Window TransposedWindow(Window w, AutoPad auto_pad, const Dims& output_padding,
                        const Dims& output_shape) {
  const Dims extra = PerAxis("output_padding", output_padding, w.rank(), 0);
  // Some exporters put N and C before the spatial dims.
  const int skipped = output_shape.size() == w.rank() + 2 ? 2 : 0;
  const Dims asked =
      PerAxis("output_shape", output_shape.Slice(skipped, output_shape.size()), w.rank(), 0);
  if (auto_pad == AutoPad::kSame) {
    w = ForwardWindow(w, auto_pad);
    w.output = {};
  }
  const bool same = auto_pad == AutoPad::kSameUpper || auto_pad == AutoPad::kSameLower;
  for (int i = 0; i < w.rank(); ++i) {
    const int64_t strided = NumElements({w.input[i], w.strides[i]});
    // `reach` is the size of the output before any cropping or output padding.
    const int64_t reach = strided - w.strides[i] + w.Span(i);
    if (auto_pad == AutoPad::kValid) w.pads_begin[i] = w.pads_end[i] = 0;
    int64_t size = reach + extra[i] - w.pads_begin[i] - w.pads_end[i];
    if (auto_pad == AutoPad::kSame) {
      if (!output_shape.empty()) size = asked[i];
    } else if (same || !output_shape.empty()) {
      size = output_shape.empty() ? strided : asked[i];
      const int64_t total = std::max<int64_t>(reach + extra[i] - size, 0);
      w.pads_begin[i] = auto_pad == AutoPad::kSameUpper ? total / 2 : total - total / 2;
    }
    OARLOCK_ENFORCE(size >= 0, "the pads crop more than the whole of spatial axis ", i);
    w.pads_end[i] = reach - w.pads_begin[i] - size;
    w.output.push_back(size);
  }
  return w;
}

}  // namespace internal
}  // namespace oarlock
