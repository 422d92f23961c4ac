// The kernels for local response normalisation, its gradient, and the channel shuffle.

#include "oarlock/framework/ops/nn/channels.h"

#include <cmath>

#include "oarlock/kernels/common/sums.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/lines.h"
#include "oarlock/kernels/native/tensor/remap.h"

namespace oarlock::internal::kernels::native {
namespace {

// Sets each of `sums` to the sum of the `terms` from `before` places before it to `after` after it.
template <class Sums, class Terms>
void SumWindows(Sums& sums, const Terms& terms, int64_t before, int64_t after) {
  const int64_t count = sums.size();
  sums = terms;
  for (int64_t k = 1; k <= std::min(before, count - 1); ++k)
    sums.tail(count - k) += terms.head(count - k);
  for (int64_t k = 1; k <= std::min(after, count - 1); ++k)
    sums.head(count - k) += terms.tail(count - k);
}

// Computes the result, or with a second input the gradient. The channels must be innermost, and the
// scratch has three vectors of them for each thread.
template <class T>
void NormalizeResponses(const Lrn& op, ExecutionContext& c) {
  const int64_t channels = c.input(0).dims()[1];
  const int64_t before = (op.size - 1) / 2;
  const int64_t after = op.size / 2;
  const auto weight = static_cast<T>(op.alpha / static_cast<double>(op.size));
  const auto beta = static_cast<T>(op.beta);
  ParallelFor(c.input(0).size() / channels, GrainFor(8 * channels),
              [&](int64_t begin, int64_t end, int worker) {
                T* own =
                    reinterpret_cast<T*>(c.scratch() + worker * AlignUp(3 * channels * sizeof(T)));
                auto base = Write(own, channels);
                auto factor = Write(own + channels, channels);
                auto terms = Write(own + 2 * channels, channels);
                for (int64_t at = begin * channels; at < end * channels; at += channels) {
                  const auto x = Read(c.input(0).raw<T>() + at, channels);
                  auto y = Write(c.output(0).mutable_raw<T>() + at, channels);
                  terms = x.square();
                  SumWindows(base, terms, before, after);
                  base = base * weight + static_cast<T>(op.bias);
                  // Nearly every network has this power, for which square roots are many times
                  // faster.
                  if (op.beta == 0.75) {
                    factor = 1 / (base.sqrt() * base.sqrt().sqrt());
                  } else {
                    for (int64_t i = 0; i < channels; ++i) factor[i] = std::pow(base[i], -beta);
                  }
                  if (c.num_inputs() == 1) {
                    y = x * factor;
                    continue;
                  }
                  // An element is in the windows of the channels from `after` before it to `before`
                  // after it.
                  factor *= Read(c.input(1).raw<T>() + at, channels);
                  terms = factor * x / base;
                  SumWindows(base, terms, /*before=*/op.size / 2, /*after=*/(op.size - 1) / 2);
                  y = factor - 2 * weight * beta * x * base;
                }
              });
}

Prepared PrepareLrn(const Lrn& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Layout layout = Layout::ChannelsLast(x.dims);
  Prepared prepared(p);
  for (int i = 0; i < p.num_inputs(); ++i) prepared.Want(i, layout);
  return prepared.Give(0, layout)
      .Scratch(p.threads() * AlignUp(3 * x.dims[1] * SizeOf(x.dtype)))
      .Run([op](ExecutionContext& c) {
        FloatTypes::Dispatch(c.input(0).dtype(), [&]<class T>() { NormalizeResponses<T>(op, c); });
      });
}

Prepared PrepareShuffle(const ChannelShuffle& op, PrepareContext& p) {
  const int64_t channels = p.input(0).dims[1];
  std::vector<AxisMap> maps(p.input(0).rank());
  for (int64_t i = 0; i < channels; ++i)
    maps[1].push_back(i % op.groups * (channels / op.groups) + i / op.groups);
  return PrepareRemap(p, std::move(maps));
}

}  // namespace

void RegisterChannels(Registry& registry) {
  AddKernel<Lrn>(registry, "lrn", FloatTypes::DTypes(), PrepareLrn);
  AddKernel<LrnGrad>(
      registry, "lrn", FloatTypes::DTypes(),
      [](const LrnGrad& op, PrepareContext& p) { return PrepareLrn(op.forward, p); });
  AddKernel<ChannelShuffle>(registry, "remap", AllDTypes(), PrepareShuffle);
}

}  // namespace oarlock::internal::kernels::native
