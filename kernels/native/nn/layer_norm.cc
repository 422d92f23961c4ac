// The kernels for layer and RMS normalisation over the last axis, and for the gradient of the
// first.

#include <cmath>

#include "oarlock/framework/ops/family.h"
#include "oarlock/framework/ops/nn/layer_norm.h"
#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/common/sums.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/lines.h"
#include "oarlock/layout/axis_plans.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

Prepared PrepareLayerNorm(const LayerNorm& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Layout layout = SplittableLike(x, x.rank() - 1);
  const AxisSplit split = SplitAround({x.dims, layout}, x.rank() - 1);
  return Prepared(p)
      .Want(0, layout)
      .Give(0, layout)
      .MayAlias(0, 0)
      .Implementation(SimdName())
      .Run([split, epsilon = op.epsilon, size = SizeOf(x.dtype),
            loop = SimdLayerNorm(x.dtype)](ExecutionContext& c) {
        ParallelLines(split, [&](int64_t offset, int64_t count) {
          loop({c.input(0).raw() + offset * size, c.input(1).raw(), c.input(2).raw(),
                c.output(0).mutable_raw() + offset * size, epsilon, count, split.length,
                split.inner});
        });
      });
}

Prepared PrepareRmsNorm(const RmsNorm& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Layout layout = WithInnermost(x, x.rank() - 1);
  return Prepared(p)
      .Want(0, layout)
      .Give(0, layout)
      .MayAlias(0, 0)
      .Implementation(SimdName())
      .Run([epsilon = op.epsilon, length = x.dims.back(), size = SizeOf(x.dtype),
            loop = SimdRmsNorm(x.dtype)](ExecutionContext& c) {
        const void* scale = c.num_inputs() > 1 ? c.input(1).raw() : nullptr;
        ParallelFor(c.input(0).size() / length, GrainFor(length), [&](int64_t begin, int64_t end) {
          const int64_t offset = begin * length * size;
          loop({c.input(0).raw() + offset, scale, nullptr, c.output(0).mutable_raw() + offset,
                epsilon, end - begin, length, 1});
        });
      });
}

// Computes the wanted gradients from x, dy and the scale. The last axis must be innermost. `totals`
// holds the gradient of the scale followed by that of the bias.
template <class T>
void LayerNormBackward(double epsilon, int threads, ExecutionContext& c) {
  const auto scale = Read<T>(c.input(2));
  const int64_t length = scale.size();
  const Totals totals(c.scratch<double>(), threads, 2 * length);
  const auto mean_of = [&](const auto& terms) {
    return static_cast<T>(Total(terms) / static_cast<double>(length));
  };
  ParallelFor(c.input(0).size() / length, GrainFor(8 * length),
              [&](int64_t begin, int64_t end, int worker) {
                for (int64_t at = begin * length; at < end * length; at += length) {
                  // As in the forward kernel, the row's first value is subtracted to keep small
                  // differences.
                  const auto x = Read(c.input(0).raw<T>() + at, length) - c.input(0).raw<T>()[at];
                  const auto dy = Read(c.input(1).raw<T>() + at, length);
                  const T mean = mean_of(x);
                  const T gain =
                      1 / std::sqrt(mean_of((x - mean).square()) + static_cast<T>(epsilon));
                  const auto unit = (x - mean) * gain;
                  if (c.output(1).size() > 0)
                    totals.Of(worker).head(length) += (dy * unit).template cast<double>();
                  if (c.output(2).size() > 0)
                    totals.Of(worker).tail(length) += dy.template cast<double>();
                  if (c.output(0).size() == 0) continue;
                  const auto scaled = dy * scale;
                  Write(c.output(0).mutable_raw<T>() + at, length) =
                      (scaled - mean_of(scaled) - unit * mean_of(scaled * unit)) * gain;
                }
              });
  const auto sums = totals.Sum();
  for (const int i : {1, 2})
    Write<T>(c.output(i)) = sums.segment((i - 1) * length, c.output(i).size()).template cast<T>();
}

Prepared PrepareLayerNormGrad(const LayerNormGrad& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Layout layout = WithInnermost(x, x.rank() - 1);
  Prepared prepared(p);
  if (IsWanted(p.output(0))) prepared.Give(0, layout).MayAlias(0, 1);
  return prepared.Want(0, layout)
      .Want(1, layout)
      .Scratch(Totals::Bytes(p.threads(), 2 * x.dims.back()))
      .Run([epsilon = op.epsilon, threads = p.threads()](ExecutionContext& c) {
        FloatTypes::Dispatch(c.input(0).dtype(),
                             [&]<class T>() { LayerNormBackward<T>(epsilon, threads, c); });
      });
}

}  // namespace

void RegisterLayerNorm(Registry& registry) {
  AddKernel<LayerNorm>(registry, "layer_norm", FloatTypes::DTypes(), PrepareLayerNorm);
  AddKernel<RmsNorm>(registry, "rms_norm", FloatTypes::DTypes(), PrepareRmsNorm);
  AddKernel<LayerNormGrad>(registry, "layer_norm", FloatTypes::DTypes(), PrepareLayerNormGrad);
}

}  // namespace oarlock::internal::kernels::native
