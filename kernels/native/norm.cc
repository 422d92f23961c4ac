#include <Eigen/Core>

#include "oarlock/framework/ops/batch_norm.h"
#include "oarlock/framework/ops/layer_norm.h"
#include "oarlock/kernels/native/lines.h"
#include "oarlock/kernels/native/register.h"
#include "oarlock/kernels/native/simd.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::native {
namespace {

template <class T>
void Normalize(const AxisSplit& split, double epsilon, ExecutionContext& c) {
  using Array = Eigen::Array<T, Eigen::Dynamic, 1>;
  using In = Eigen::Map<const Array>;
  using Out = Eigen::Map<Array>;
  const auto parameter = [&](int i) { return In(c.input(i).raw<T>(), split.length); };
  const In bias = parameter(2);
  const In mean = parameter(3);
  Out gain(c.scratch<T>(), split.length);
  gain = parameter(1) / (parameter(4) + static_cast<T>(epsilon)).sqrt();

  // A row runs along the channels if they are innermost, and else within one channel.
  const int64_t width = split.inner == 1 ? split.length : split.inner;
  const T* x = c.input(0).raw<T>();
  T* y = c.output(0).mutable_raw<T>();
  ParallelFor(c.input(0).size() / width, GrainFor(width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const In in(x + row * width, width);
      Out out(y + row * width, width);
      if (split.inner == 1) {
        out = (in - mean) * gain + bias;
      } else {
        const int64_t channel = row % split.length;
        out = (in - mean[channel]) * gain[channel] + bias[channel];
      }
    }
  });
}

Prepared PrepareBatchNorm(const BatchNorm& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Layout layout = SplittableLike(x, 1);
  AxisSplit split = SplitAround({x.dims, layout}, 1);
  if (split.length == 1) std::swap(split.outer, split.inner);
  return Prepared(p)
      .Want(0, layout)
      .Give(0, layout)
      .MayAlias(0, 0)
      .Scratch(split.length * SizeOf(x.dtype))
      .Run([split, epsilon = op.epsilon](ExecutionContext& c) {
        FloatTypes::Dispatch(c.input(0).dtype(),
                             [&]<class T>() { Normalize<T>(split, epsilon, c); });
      });
}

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

}  // namespace

void RegisterNorms(Registry& registry) {
  registry.AddKernel<LayerNorm>(kNativeBackend, "layer_norm", FloatTypes::DTypes(),
                                PrepareLayerNorm);
  registry.AddKernel<BatchNorm>(kNativeBackend, "batch_norm", FloatTypes::DTypes(),
                                PrepareBatchNorm);
}

}  // namespace oarlock::internal::native
