// The pattern that makes a 3-D convolution a 2-D one.

#include <algorithm>
#include <vector>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/passes/foldable.h"
#include "oarlock/framework/passes/rewrites.h"
#include "oarlock/framework/passes/terms.h"

namespace oarlock::internal {
namespace {

// Makes the planes of a volume a batch of images, and its taps along the depth further channels.
// The kernels for images, Winograd's among them, then serve volumes too.
Value ConvolvePlanes(const Match& m, Rewriter& r) {
  std::vector<Value> in = m.inputs(m["conv"]);
  const Dims x = m.type(in[0]).dims;
  const Dims& y = m.type(m["conv"]).dims;
  const Window w = WindowOf(m.op(m["conv"]).As<Conv>(), x, m.type(in[1]).dims);
  Value planes = r.Add(Transpose{{0, 2, 3, 4, 1}}, {in[0]});
  if (w.pads_begin[0] + w.pads_end[0] > 0)
    planes = r.Add(Pad{{0, w.pads_begin[0], 0, 0, 0, 0, w.pads_end[0], 0, 0, 0}}, {planes});
  std::vector<Value> parts;
  for (int64_t tap = 0; tap < w.kernel[0]; ++tap) {
    const int64_t first = tap * w.dilations[0];
    const Value read = r.Add(
        Slice{{first}, {first + (y[2] - 1) * w.strides[0] + 1}, {1}, {w.strides[0]}}, {planes});
    parts.push_back(
        r.Add(Transpose{{0, 3, 1, 2}}, {r.Add(Reshape{{-1, x[3], x[4], x[1]}}, {read})}));
  }
  in[0] = r.Add(Concat{1}, parts);
  in[1] = r.Add(Reshape{{y[1], -1, w.kernel[1], w.kernel[2]}},
                {r.Add(Transpose{{0, 2, 1, 3, 4}}, {in[1]})});
  const auto of_plane = [](const Dims& values) { return values.Slice(1, 3); };
  Value images =
      r.Add(Conv{of_plane(w.strides), Concatenate(of_plane(w.pads_begin), of_plane(w.pads_end)),
                 of_plane(w.dilations)},
            in);
  for (const Value activation : m.All("activation")) images = r.Add(m.op(activation), {images});
  return r.Add(Transpose{{0, 2, 1, 3, 4}},
               {r.Add(Reshape{{y[0], y[2], y[1], y[3], y[4]}}, {images})});
}

}  // namespace

void RegisterVolumePattern(Registry& registry) {
  // Each tap along the depth may cost a copy of the input.
  constexpr int64_t kMostTaps = 7;
  static constexpr int64_t kMostBytes = int64_t{1} << 30;
  const auto is_on_volumes = [](const Match& m, Value v) {
    const std::vector<Value>& in = m.inputs(v);
    const Dims& x = m.type(in[0]).dims;
    const auto& conv = m.op(v).As<Conv>();
    if (x.size() != 5 || conv.groups != 1 || m.type(v).dtype != DType::kF32 || x.Contains(0) ||
        m.type(v).dims.Contains(0))
      return false;
    const Window w = WindowOf(conv, x, m.type(in[1]).dims);
    if (w.kernel[0] > kMostTaps || w.pads_begin[0] + w.pads_end[0] > 2 * kMostTaps) return false;
    const int64_t planes =
        std::max(w.output[0] * w.kernel[0], x[2] + w.pads_begin[0] + w.pads_end[0]);
    const int64_t plane_bytes = NumElements(x) / x[2] * SizeOf(DType::kF32);
    return planes <= std::min(kMostBytes, m.options().max_tensor_bytes) / plane_bytes &&
           HasFoldableWeights(m, v);
  };
  registry.AddPattern(
      {.name = "conv_of_planes",
       .priority = kFoldPriority - 5,
       .term = Term::Of<Conv>().As("conv").Where(is_on_volumes).Then(OptionalActivation()),
       .rewrite = ConvolvePlanes});
}

}  // namespace oarlock::internal
