// The handler for resizing, on oneDNN's resampling primitive.

#include "oarlock/framework/ops/nn/resize.h"

#include <bit>
#include <cmath>

#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"

namespace oarlock::onednn::internal {
namespace {

// oneDNN knows only half-pixel coordinates, and computes them in f32. So it is given the factors
// for which that is exact: a whole one for the nearest element, and a power of two for a linear
// filter.
bool ResamplesAlike(const Resize& op, const Dims& x, int axis) {
  using enum ResizeCoordinates;
  using enum ResizeRounding;
  constexpr int64_t kLongest = 1 << 14;
  const int64_t size = op.sizes[axis];
  const int64_t factor = size / x[axis];
  if (size % x[axis] != 0 || op.scales[axis] != static_cast<double>(factor) || size > kLongest)
    return false;
  const bool half_pixel = op.coordinates == kHalfPixel || op.coordinates == kPytorchHalfPixel;
  if (op.mode == ResizeMode::kLinear) return half_pixel && std::has_single_bit<uint64_t>(factor);
  const bool rounds = op.rounding == kRoundPreferFloor || op.rounding == kRoundPreferCeil;
  return op.mode == ResizeMode::kNearest && factor <= 64 &&
         (half_pixel ? rounds : op.coordinates == kAsymmetric && op.rounding == kFloor);
}

struct ResamplingHandler : Handler<dnnl::resampling_forward> {
  static Prepared Prepare(const Resize& op, PrepareContext& p) {
    const TensorDesc& x = p.input(0);
    if (x.rank() < 3 || x.rank() > 5) return Decline("oneDNN takes 1 to 3 spatial axes");
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (Resamples(op, x.dims, axis) && (axis < 2 || !ResamplesAlike(op, x.dims, axis)))
        return Decline("oneDNN would resample axis ", axis, " otherwise");
    }
    const TensorDesc from(x.type(), Layout::ChannelsLast(x.dims));
    const TensorDesc to(p.output(0), Layout::ChannelsLast(op.sizes));
    if (!Equivalent({x.dims, PlainLike(x)}, from.layout)) return Decline("x is not channels-last");
    const bool linear = op.mode == ResizeMode::kLinear;
    const auto pd =
        Describe(kInference,
                 linear ? dnnl::algorithm::resampling_linear : dnnl::algorithm::resampling_nearest,
                 Desc(from), Desc(to));
    Prepared prepared =
        Bind(p, pd, {In(0, DNNL_ARG_SRC, from.layout), Out(0, DNNL_ARG_DST, to.layout)});
    // Its filter also multiplies by the taps that have no weight.
    return linear ? prepared.OnlyFor(0, kModerate) : prepared;
  }
};

}  // namespace

void RegisterResize(Registry& registry) {
  registry.AddKernel<Resize>(kOnednnBackend, "resampling", {DType::kF32},
                             ResamplingHandler::Prepare);
}

}  // namespace oarlock::onednn::internal
